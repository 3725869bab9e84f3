"""Two steps to a weak grid, with limits that lie within the devices' range."""

import numpy as np

from analysis.events.dip_limits import ScrStepsRequirement
from sequences.kinds.scr_steps import KIND
from tests.support.event_trials import findings_of, rig_for
from tests.support.fault_rig import FaultRig
from tests.support.jump_trials import mains_distortion


def trial(model, seed, noisy):
    rng = np.random.default_rng(seed)
    requirement = ScrStepsRequirement(
        p_pu=rng.choice([0.5, 0.9]),
        scr=10,
        scr_steps=(3, rng.choice([2, 1.5, 1.2])),
        hold_s=2.0,
        recovery_s=0.5,
        damping_ratio=0.3,
    )
    # The source's unbalance is part of the dip that the device answers, so both runs have it.
    rig = rig_for(model, requirement, seed, noisy, FaultRig, disturbance=mains_distortion)
    return findings_of(KIND, rig, requirement)
