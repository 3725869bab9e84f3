/* Runs the firmware on this computer. Standard input starts with a mode word and a set.
 * Mode 0: samples follow, as four inputs, a tone and an amplitude; the state after each is folded into a word.
 * Mode 1: octets for the link follow, and its replies are written. */
#include <stdio.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "gb_device.h"
#include "gb_port.h"

void gb_port_describe(gb_board_t *board) {
    board->counter = 2;
    board->flash_bytes = board->ram_bytes = 0;
}
uint32_t gb_port_cycles(void) { return 0; }
void gb_port_lock(void) {}
void gb_port_unlock(void) {}
void gb_port_write(uint16_t octet) { putchar(octet); }

int main(void) {
    static gb_device_t device;
    int32_t mode, set[GB_SET_WORDS], row[6];
    gb_input_t input = {0, 0, 0, 0};
    int octet;
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    /* Whatever init forgets to set then shows as a difference. */
    memset(&device, 0x55, sizeof device);
    if (!fread(&mode, sizeof mode, 1, stdin) || !fread(set, sizeof set, 1, stdin)) return 2;
    if (!gb_device_init(&device, set)) return 3;
    if (mode == 1) {
        gb_device_sample(&device, &input, 0);
        while ((octet = getchar()) != EOF) gb_device_receive(&device, (uint16_t)octet);
        return 0;
    }
    while (fread(row, sizeof row, 1, stdin)) {
        uint32_t words[sizeof device.pll / 4], folded = 0;
        size_t n;
        memcpy(&input, row, sizeof input);
        device.pll.wanted_step = row[4];
        device.pll.wanted_amplitude = row[5];
        gb_pll_step(&device.pll, &input);
        gb_injection_step(&device.pll);
        gb_tuner_step(&device.pll, &input);
        memcpy(words, &device.pll, sizeof words);
        for (n = 0; n < sizeof words / 4; n++) folded += words[n] * (uint32_t)(2 * n + 1);
        fwrite(&folded, sizeof folded, 1, stdout);
    }
    return 0;
}
