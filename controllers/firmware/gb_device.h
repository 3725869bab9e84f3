/* The live PLL, with the commands that deploy to it, inject through it and watch it. */
#ifndef GB_DEVICE_H
#define GB_DEVICE_H

#include "gb_link.h"
#include "gb_pll.h"

#define GB_PROTOCOL_VERSION 1
#define GB_RECORD_WORDS 7
#define GB_RECORDS 256 /* a power of two; one is made every ten updates */

/* The most that gb_port_cycles has advanced. */
typedef struct {
    uint32_t step, update, sample;
    uint32_t this_update;
} gb_timing_t;

typedef struct {
    gb_pll_t pll; /* read its outputs after gb_device_sample */
    int32_t running;
    uint32_t lease, lease_left; /* samples of silence that end the injection */
    uint32_t updates_to_record, records_made, recent_worst;
    int32_t records[GB_RECORDS][GB_RECORD_WORDS];

    /* A new set is tried on state of its own. */
    int32_t staged[GB_SET_WORDS];
    gb_pll_t trial;
    gb_timing_t timing;
    uint32_t is_staged, replayed, digest;

    gb_receiver_t receiver;
    uint32_t reply[GB_FRAME_WORDS];
} gb_device_t;

/* Returns zero, and the device must not be used, if the set is not valid. */
int gb_device_init(gb_device_t *device, const int32_t *set);

/* From the sampling interrupt at 10 kHz, whether or not the converter is running. */
void gb_device_sample(gb_device_t *device, const gb_input_t *input, int running);

/* From the background loop, with each octet received. */
void gb_device_receive(gb_device_t *device, uint16_t octet);

#endif
