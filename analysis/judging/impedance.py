"""When an impedance counts as the one that a test asks for."""

IMPEDANCE_TOLERANCE_SHARE, IMPEDANCE_TOLERANCE_PU = 0.1, 0.03


def impedance_matches(found_pu: complex, wanted_pu: complex) -> bool:
    """The larger tolerance applies. The one in pu leaves room for a bench's own impedance."""
    return abs(found_pu - wanted_pu) <= max(
        IMPEDANCE_TOLERANCE_SHARE * abs(wanted_pu), IMPEDANCE_TOLERANCE_PU
    )
