/* Frames of 32-bit words on a serial line. An octet is held in a uint16_t, as a C2000 has no 8-bit type. */
#ifndef GB_LINK_H
#define GB_LINK_H

#include <stdint.h>

#define GB_FRAME_WORDS 130 /* header, payload and checksum */

typedef struct {
    uint32_t words[GB_FRAME_WORDS];
    uint16_t octets, escaped, overrun;
} gb_receiver_t;

/* CRC-32 as in zlib, over the word's octets, lowest first. Start from 0. */
uint32_t gb_crc(uint32_t crc, uint32_t word);

void gb_receiver_init(gb_receiver_t *receiver);

/* Zero, until an octet ends a sound frame. Then the count of its words, without the checksum. */
int gb_receive(gb_receiver_t *receiver, uint16_t octet);

void gb_send(const uint32_t *words, int count);

#endif
