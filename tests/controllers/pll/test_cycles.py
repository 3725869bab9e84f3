"""The cycle model against sequences worked out from Arm's manual, and the firmware's bounds."""

import subprocess
import sys

import numpy as np
import pytest

from controllers.pll import timing, toolchain, twin
from controllers.pll import words as w
from controllers.pll.cortex_m4 import UnknownTiming, decode, run_cycles
from controllers.pll.design import default_design
from controllers.pll.emulator import EmulatedDevice
from controllers.pll.paths import Paths
from tests.support.platforms import needs_compiler

pytestmark = needs_compiler

# Straight code, and its least and most cycles. The first four are the manual's own examples: 3, 3, 3 and 4.
SEQUENCES = {
    "ldr r0,[r1]; ldr r1,[r2]": (3, 4),
    "ldr r0,[r1,r2]; str r0,[r3,#20]": (3, 4),
    "ldr r0,[r1,r2]; str r1,[r3,r2]": (3, 4),
    "ldr r0,[r1,r5]; ldr r1,[r2]; ldr r2,[r3,#4]": (4, 6),
    "ldr r0,[r1]; ldr r2,[r0]": (4, 5),
    "adds r1,#4; ldr r0,[r1]": (3, 4),
    "smmlar r1,r2,r3,r4; str r0,[r5,r1]": (2, 4),
    "ssat r1,#8,r2; ldrd r2,r3,[r1]": (4, 5),
    "ldr r0,[pc,#8]": (2, 3),
    "strd r0,r1,[r2]": (3, 3),
    "ldm r0,{r1,r2,r3}": (4, 5),
    "stm r0!,{r1-r8}": (9, 9),
    "push {r4-r7,lr}": (6, 6),
    "smull r0,r1,r2,r3; smmulr r0,r1,r2; usat r0,#4,r1; movs r0,#1": (4, 4),
    "mla r0,r1,r2,r3; sdiv r0,r1,r2": (3, 14),
    "cmp r0,r1; it lt; movlt r0,r1": (2, 3),
    "cmp.w r0,#256; itt lt; movlt r0,r1; ldrlt r2,[r3]": (4, 5),
    "cmp r0,r1; bne 1f; cbz r0,1f; nop; 1:": (3, 4),
}
# Whole functions, and the most cycles with no wait states and with one.
FUNCTIONS = {
    "bx lr": (4, 4 + 2),
    "push {r4,lr}; pop {r4,pc}": (3 + 1 + 7, 11 + 2),  # the pop waits for the stack pointer
    "cbz r0,1f; adds r0,#1; 1: bx lr": (4 + 4, 8 + 4),
    "cbz r0,1f; sdiv r0,r0,r1; 1: bx lr": (1 + 12 + 4, 17 + 3),
    "push {lr}; bl 1f; bl 1f; pop {pc}; 1: bx lr": (2 + 2 * (4 + 4) + 6, 24 + 12),
    "cmp r0,#1; bhi 2f; tbb [pc,r0]; 0: .byte (1f-0b)/2,(2f-0b)/2; 1: adds r0,#1; 2: bx lr": (
        2 + 6 + 1 + 4,
        13 + 6,
    ),
}
UNBOUNDED = ("1: subs r0,#1; bne 1b; bx lr", "blx r0; bx lr", "wfi; bx lr", "1: push {lr}; bl 1b; pop {pc}")


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    """The flash, and where each text starts and ends in it."""
    folder, texts = tmp_path_factory.mktemp("assembly"), [*SEQUENCES, *FUNCTIONS, *UNBOUNDED]
    lines = [f".balign 4\nstart{n}: {text}\nend{n}:" for n, text in enumerate(texts)]
    (folder / "all.s").write_text("\n".join([".syntax unified\n.thumb", *lines, ""]), encoding="ascii")
    command = [sys.executable, "-m", "ziglang", "cc", "-target", "thumb-freestanding-eabi", "-mcpu=cortex_m4"]
    subprocess.run([*command, "-c", "all.s", "-o", "all.o"], cwd=folder, check=True)
    image = toolchain.read_image(folder / "all.o")
    return image.flash, {
        text: (image.symbols[f"start{n}"], image.symbols[f"end{n}"]) for n, text in enumerate(texts)
    }


@pytest.mark.parametrize("text", SEQUENCES)
def test_straight_code(assembled, text):
    flash, (start, end) = assembled[0], assembled[1][text]
    assert run_cycles(list(decode(flash[:end], start)), ends_with_branch=False) == SEQUENCES[text]


@pytest.mark.parametrize("text", FUNCTIONS)
def test_the_longest_path(assembled, text):
    paths = Paths(assembled[0], assembled[1][text][0])
    assert (paths.longest(), paths.longest(wait_states=1)) == FUNCTIONS[text]


@pytest.mark.parametrize("text", UNBOUNDED)
def test_code_with_no_bound_is_refused(assembled, text):
    with pytest.raises(UnknownTiming):
        Paths(assembled[0], assembled[1][text][0]).longest()


@pytest.fixture(scope="module")
def traces():
    designs = (default_design().with_tuning(memory=memory) for memory in ("limit", "network"))
    return [timing.trace_vectors(w.set_words(design)) for design in designs]


def test_the_vectors_reach_every_instruction_and_come_close_to_the_longest_path(traces):
    paths = timing.interrupt_paths()
    assert traces[0].reached | traces[1].reached == paths.instructions.keys()
    worst = max(run_cycles(run).high for each in traces for run in each.runs)
    assert paths.longest() - 5 <= worst <= paths.longest() <= 350 - 22


def test_the_flash_is_read_for_the_two_phasors_and_the_table_of_parts(traces):
    shortest = min(traces[0].runs, key=len)
    readers = [each.kind for each in shortest if each.address in traces[0].flash_readers]
    assert readers == ["load"] * 4 + ["table"]


def test_no_random_state_or_input_is_worse_than_the_bound():
    paths, device, random = (
        timing.interrupt_paths(),
        EmulatedDevice(default_design()),
        np.random.default_rng(0),
    )
    indices = {"tick": 10, "turn": 16, "block": 258}
    free = [name for name in twin.STATE.names if name not in {"set", *indices}]
    taken = set()
    for _ in range(150):
        for name in free:
            device.core[name] = random.integers(0, 2 ** random.integers(1, 31), device.core[name].shape)
        for name, end in indices.items():
            device.core[name] = end - 1 - random.integers(end) * random.integers(2)
        device.core["set"][w.USES_NETWORK] = random.integers(2)
        device.set_running(random.random() < 0.8)
        taken |= {device.trace(inputs) for inputs in random.integers(-(2**31), 2**31, (20, 4))}
    assert len(taken) > 40
    assert max(run_cycles(paths.run(trace)).high for trace in taken) <= paths.longest()


def test_instructions_are_counted_as_unicorn_runs_them():
    import unicorn

    device, executed = EmulatedDevice(default_design()), []
    device._cpu.hook_add(unicorn.UC_HOOK_CODE, lambda _, address, *__: executed.append(address))
    device._cpu.ctl_flush_tb()
    run = timing.interrupt_paths().run(device.trace([300 << 16, 0, 0, 0]))
    assert len(run) == device.instructions
    # One by one, Unicorn leaves out only the instructions that an IT block skips.
    assert [each.address for each in run if each.address in executed or not each.conditional] == executed
