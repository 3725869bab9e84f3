#include "gb_link.h"

#include "gb_port.h"

#define FLAG 0x7E
#define ESCAPE 0x7D
#define FLIP 0x20

uint32_t gb_crc(uint32_t crc, uint32_t word) {
    int bit;
    crc = ~crc ^ word;
    for (bit = 0; bit < 32; bit++) crc = (crc >> 1) ^ (crc & 1 ? UINT32_C(0xEDB88320) : 0);
    return ~crc;
}

void gb_receiver_init(gb_receiver_t *receiver) {
    receiver->octets = receiver->escaped = receiver->overrun = 0;
}

static int sound_words(const gb_receiver_t *receiver) {
    int count = (receiver->octets >> 2) - 1, n;
    uint32_t crc = 0;
    if (receiver->overrun || receiver->escaped || (receiver->octets & 3) || count < 1) return 0;
    for (n = 0; n < count; n++) crc = gb_crc(crc, receiver->words[n]);
    return crc == receiver->words[count] ? count : 0;
}

int gb_receive(gb_receiver_t *receiver, uint16_t octet) {
    octet &= 0xFF;
    if (octet == FLAG) {
        int count = sound_words(receiver);
        gb_receiver_init(receiver);
        return count;
    }
    if (octet == ESCAPE && !receiver->escaped) {
        receiver->escaped = 1;
    } else if (receiver->octets == 4 * GB_FRAME_WORDS) {
        receiver->overrun = 1;
    } else {
        uint32_t *word = &receiver->words[receiver->octets >> 2];
        uint32_t value = receiver->escaped ? octet ^ FLIP : octet;
        *word = (receiver->octets & 3 ? *word : 0) | value << 8 * (receiver->octets & 3);
        receiver->octets++;
        receiver->escaped = 0;
    }
    return 0;
}

static void send_word(uint32_t word) {
    int n;
    for (n = 0; n < 4; n++, word >>= 8) {
        uint16_t octet = (uint16_t)(word & 0xFF);
        if (octet == FLAG || octet == ESCAPE) {
            gb_port_write(ESCAPE);
            octet ^= FLIP;
        }
        gb_port_write(octet);
    }
}

void gb_send(const uint32_t *words, int count) {
    uint32_t crc = 0;
    int n;
    gb_port_write(FLAG);
    for (n = 0; n < count; n++) {
        send_word(words[n]);
        crc = gb_crc(crc, words[n]);
    }
    send_word(crc);
    gb_port_write(FLAG);
}
