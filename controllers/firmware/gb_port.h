/* What a board has to provide. */
#ifndef GB_PORT_H
#define GB_PORT_H

#include <stdint.h>

enum { GB_COUNTS_CYCLES, GB_COUNTS_INSTRUCTIONS };

typedef struct {
    uint32_t counter; /* GB_COUNTS_CYCLES on hardware */
    uint32_t flash_bytes, ram_bytes;
} gb_board_t;

void gb_port_describe(gb_board_t *board);

/* A counter of processor cycles that counts up and wraps at 2^32. */
uint32_t gb_port_cycles(void);

/* Holds the sampling interrupt off, and lets it in again. Each must be a compiler barrier. */
void gb_port_lock(void);
void gb_port_unlock(void);

/* Sends one octet. It may wait: it is never called from the interrupt, or under the lock. */
void gb_port_write(uint16_t octet);

#endif
