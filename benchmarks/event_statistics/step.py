"""Phase jumps of 25 to 60 degrees, in both directions, with the jump back after 2 s."""

from analysis.judging.jump_limits import JumpRequirement
from sequences.kinds.jump import KIND
from tests.support.event_trials import findings_of, rig_for
from tests.support.jump_trials import mains_distortion

JUMPS_DEG = (-25, 25, -60, 60, -40)


def trial(model, seed, noisy):
    jump = JUMPS_DEG[seed % len(JUMPS_DEG)]
    requirement = JumpRequirement(
        element="P/theta", jump=jump, p_pu=0.5, scr=3, return_s=2, least_damping=0.3
    )
    rig = rig_for(model, requirement, seed, noisy, disturbance=mains_distortion if noisy else None)
    return findings_of(KIND, rig, requirement)
