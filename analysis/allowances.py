"""The allowances that are tuned and not derived, each with the benchmark that supports it.

Each one widens an uncertainty, or sets what is assumed where the data cannot tell. After changing one, run
its benchmark on all families. A threshold that follows from a probability stands beside its equation.
"""

# --- The estimate of a scan: benchmarks.record_kinds

# The size of a line of distortion, as a share of a tone's current.
USUAL_DISTORTION_LINE = 0.014
# Where the tones cannot tell the orders apart, this much is put down to power being a product of v and i.
USUAL_EVEN_DISTORTION = 0.03
# The relative change of an admittance for each pu by which the dispatch differs between experiments.
DISPATCH_SENSITIVITY = 0.2
# How much higher than at any tone the admittance may be on a swing, which the grid's wander then drives.
UNSEEN_RESONANCE = 5.0
# How many times too low the wander's level may read in the few bins above the trend, which takes a part.
WANDER_READS_LOW = 5.0
# How many times its own size the first carrier group of switching ripple changes, for each pu of voltage.
ALIASED_SLOPE = 2.5

# --- The measured jump: benchmarks.predicted_step

# The correction for the bench's own impedance goes this much further than the difference. It has no
# derivation: the drop acts on both axes, and one jump shows the device's answer on one of them only.
IMPEDANCE_OVERSHOOT = 1.55
# For the same reason its shape is uncertain. So it may move a figure further, by this share of the move.
IMPEDANCE_SHAPE = 0.15

# --- A jump with switching ripple, or recorded at the source: tests/analysis/jump/test_measured.py

# The error of a voltage with aliased ripple, as a share of that of its small changes.
ALIASED_FUNDAMENTAL = 0.2
# What smoothing may take off a peak. A parabola through 4 ms takes (w T)^4 / 4480, which is this at 85 Hz.
SMOOTHING_LOSS = 0.005

# --- The device as a voltage source: benchmarks.predicted_step

# A control senses its power somewhere inside, past losses that no scan can place. They grow with the current,
# by 2 R I for up to 0.03 pu of resistance. That moves the droop by as much, and the rest by these factors.
FORM_SHARE, LOSS_SHARE = 0.02, 0.06
FORM_FACTORS = {"reactance_pu": 0.4, "resistance_pu": 0.4, "x_over_r": 0.6, "inertia_s": 2.0}

# --- Between the tones: benchmarks.scan_statistics

# No entry is trusted beyond this share of its matrix's size. A fit that came closer would follow the errors
# of a scan, such as leakage, that its noise does not show.
NOISE_FLOOR = 2e-4
# A resonance with less damping than this, which moves no tone by this share, is put down to such errors.
# So is an unstable pole, if a stable model misses no tone by as much.
FAINT_DAMPING, FAINT_SHARE = 0.3, 0.03

# --- Below the lowest tone: benchmarks.nyquist_pairs

# A mode that the fitted model lacks is allowed for down to this share of the lowest tone, with this damping.
HIDDEN_MODE_SHARE, SLOW_HIDDEN_DAMPING = 0.25, 0.5
# But not below this, which is a third of the swing frequency of a heavy machine on a weak grid.
SLOWEST_RINGING_HZ = 0.15
# A plant controller's loops are slower than this. A verdict need not place them.
SLOWEST_MODE_HZ = 0.05
