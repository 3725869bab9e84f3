MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(board_reset)
SECTIONS {
    .text : { KEEP(*(.text.board_*)) *(.text*) *(.rodata*) } > FLASH
    .bss (NOLOAD) : { *(.bss*) *(COMMON) } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
flash_bytes = SIZEOF(.text);
ram_bytes = SIZEOF(.bss);
