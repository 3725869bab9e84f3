/* The board that gridbench emulates. The host calls its three entry points, and shares `mailbox` with it. */
#include "gb_device.h"
#include "gb_port.h"
#include "gb_weights.h"

#define LINE_OCTETS 2048

extern char flash_bytes[], ram_bytes[]; /* from the linker script */

struct {
    gb_input_t input;
    int32_t running;
    uint32_t instructions, received, sent;
    uint8_t from_host[LINE_OCTETS], to_host[LINE_OCTETS];
} mailbox;

gb_device_t device;

void gb_port_describe(gb_board_t *board) {
    board->counter = GB_COUNTS_INSTRUCTIONS;
    board->flash_bytes = (uint32_t)flash_bytes;
    board->ram_bytes = (uint32_t)ram_bytes - sizeof mailbox;
}

uint32_t gb_port_cycles(void) { return mailbox.instructions; }

void gb_port_lock(void) { __asm__ volatile("cpsid i" ::: "memory"); }

void gb_port_unlock(void) { __asm__ volatile("cpsie i" ::: "memory"); }

void gb_port_write(uint16_t octet) {
    if (mailbox.sent < LINE_OCTETS) mailbox.to_host[mailbox.sent++] = (uint8_t)octet;
}

void board_reset(void) { gb_device_init(&device, gb_default_set); }

void board_sample(void) { gb_device_sample(&device, &mailbox.input, mailbox.running); }

void board_serve(void) {
    uint32_t n;
    mailbox.sent = 0;
    for (n = 0; n < mailbox.received; n++) gb_device_receive(&device, mailbox.from_host[n]);
}
