/* Every command may be repeated with the same result, so a host can retry whatever went unanswered. */
#include "gb_device.h"

#include "gb_port.h"

enum { STATUS = 1, STAGE, READ, REPLAY, COMMIT, INJECT, TELEMETRY };
enum { DONE, WRONG_VERSION, MALFORMED, OUT_OF_RANGE, NOT_VERIFIED, RUNNING, STOPPED };

#define LEAST_TONE INT32_C(2147483)   /* Q32 turns a sample: 5 Hz */
#define MOST_TONE INT32_C(386547057)  /* 900 Hz */
#define LONGEST_LEASE UINT32_C(100000)
#define UPDATES_PER_RECORD 10
#define RECORDS_PER_REPLY 18

/* A command's arguments, and the results so far. */
typedef struct {
    const uint32_t *in;
    int in_count;
    uint32_t *out;
    int out_count;
} call_t;

static void answer(call_t *call, uint32_t word) { call->out[call->out_count++] = word; }

static inline uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

static void clear_timing(gb_timing_t *timing) {
    timing->step = timing->update = timing->sample = timing->this_update = 0;
}

static void timed_sample(gb_pll_t *pll, const gb_input_t *input, gb_timing_t *timing) {
    uint32_t start = gb_port_cycles(), stepped, injected, end;
    gb_pll_step(pll, input);
    stepped = gb_port_cycles();
    gb_injection_step(pll);
    injected = gb_port_cycles();
    gb_tuner_step(pll, input);
    end = gb_port_cycles();
    timing->step = larger(timing->step, stepped - start);
    timing->sample = larger(timing->sample, end - start);
    timing->this_update += end - injected;
    if (pll->tick == 0) {
        timing->update = larger(timing->update, timing->this_update);
        timing->this_update = 0;
    }
}

int gb_device_init(gb_device_t *device, const int32_t *set) {
    if (!gb_set_is_valid(set)) return 0;
    gb_pll_init(&device->pll, set);
    clear_timing(&device->timing);
    gb_receiver_init(&device->receiver);
    device->running = 1; /* until a sample says otherwise */
    device->lease = device->lease_left = device->records_made = device->recent_worst = 0;
    device->is_staged = device->replayed = device->digest = 0;
    device->updates_to_record = UPDATES_PER_RECORD;
    return 1;
}

void gb_device_sample(gb_device_t *device, const gb_input_t *input, int running) {
    gb_pll_t *pll = &device->pll;
    uint32_t start;
    device->running = running;
    if (!running) pll->amplitude = 0;
    if (running && device->lease_left) {
        device->lease_left--;
    } else {
        pll->wanted_amplitude = 0;
    }
    start = gb_port_cycles();
    gb_pll_step(pll, input);
    gb_injection_step(pll);
    gb_tuner_step(pll, input);
    device->recent_worst = larger(device->recent_worst, gb_port_cycles() - start);
    /* After the tuner's shortest part. */
    if (pll->tick == 4 && --device->updates_to_record == 0) {
        int32_t *record = device->records[device->records_made++ & (GB_RECORDS - 1)];
        record[0] = pll->set[GB_KP_MIN] + pll->kp_extra;
        record[1] = pll->set[GB_KI_MIN] + pll->ki_extra;
        record[2] = pll->uq;
        record[3] = pll->level;
        record[4] = pll->amplitude;
        record[5] = gb_signed(pll->updates);
        record[6] = gb_signed(device->recent_worst);
        device->recent_worst = 0;
        device->updates_to_record = UPDATES_PER_RECORD;
    }
}

static uint32_t checksum(const int32_t *set) {
    uint32_t crc = 0;
    int n;
    for (n = 0; n < GB_SET_WORDS; n++) crc = gb_crc(crc, (uint32_t)set[n]);
    return crc;
}

static int status(gb_device_t *device, call_t *call) {
    gb_board_t board;
    gb_port_describe(&board);
    answer(call, board.counter);
    answer(call, board.flash_bytes);
    answer(call, board.ram_bytes);
    answer(call, checksum(device->pll.set));
    gb_port_lock();
    answer(call, device->running != 0);
    answer(call, (uint32_t)device->pll.wanted_amplitude);
    answer(call, device->records_made);
    gb_port_unlock();
    answer(call, device->timing.step);
    answer(call, device->timing.update);
    answer(call, device->timing.sample);
    return DONE;
}

static int stage(gb_device_t *device, call_t *call) {
    int n;
    if (call->in_count != GB_SET_WORDS) return MALFORMED;
    for (n = 0; n < GB_SET_WORDS; n++) device->staged[n] = gb_signed(call->in[n]);
    device->replayed = device->digest = 0;
    device->is_staged = (uint32_t)gb_set_is_valid(device->staged);
    if (!device->is_staged) return OUT_OF_RANGE;
    gb_pll_init(&device->trial, device->staged);
    clear_timing(&device->timing);
    return DONE;
}

static int read_set(gb_device_t *device, call_t *call) {
    const int32_t *set;
    int n;
    if (call->in_count != 1) return MALFORMED;
    if (call->in[0] && !device->is_staged) return NOT_VERIFIED;
    set = call->in[0] ? device->staged : device->pll.set;
    for (n = 0; n < GB_SET_WORDS; n++) answer(call, (uint32_t)set[n]);
    return DONE;
}

/* A signed Q4 half of a word, in Q16. */
static int32_t half(uint32_t word) { return ((int32_t)((word & 0xFFFF) ^ 0x8000) - INT32_C(0x8000)) * 4096; }

static int replay(gb_device_t *device, call_t *call) {
    gb_pll_t *pll = &device->trial;
    int n;
    if (call->in_count < 3 || !(call->in_count & 1)) return MALFORMED;
    if (!device->is_staged) return NOT_VERIFIED;
    if (call->in[2] > (uint32_t)pll->set[GB_MAX_INJECTION]) return OUT_OF_RANGE;
    if (call->in[0] == device->replayed) {
        pll->wanted_step = gb_signed(call->in[1]);
        pll->wanted_amplitude = gb_signed(call->in[2]);
        for (n = 3; n < call->in_count; n += 2) {
            gb_input_t input;
            input.v_alpha = half(call->in[n]);
            input.v_beta = half(call->in[n] >> 16);
            input.i_alpha = half(call->in[n + 1]);
            input.i_beta = half(call->in[n + 1] >> 16);
            /* Locked, so that the interrupt's time is not counted. */
            gb_port_lock();
            timed_sample(pll, &input, &device->timing);
            gb_port_unlock();
            device->digest = gb_crc(device->digest, pll->next_angle);
            device->digest = gb_crc(device->digest, (uint32_t)(pll->injection_d + 3 * pll->injection_q));
            device->digest = gb_crc(device->digest, (uint32_t)pll->kp_extra + 3 * (uint32_t)pll->ki_extra);
            device->replayed++;
        }
    }
    answer(call, device->replayed);
    answer(call, device->digest);
    return DONE;
}

static int commit(gb_device_t *device, call_t *call) {
    gb_pll_t *pll = &device->pll;
    int result = RUNNING;
    if (call->in_count != 2) return MALFORMED;
    if (!device->replayed || call->in[0] != checksum(device->staged) || call->in[1] != device->digest) {
        return NOT_VERIFIED;
    }
    gb_port_lock();
    if (!device->running) {
        /* It stays in lock with the grid. */
        uint32_t next_angle = pll->next_angle;
        int32_t speed = pll->speed;
        gb_pll_init(pll, device->staged);
        pll->next_angle = next_angle;
        pll->speed = speed;
        result = DONE;
    }
    gb_port_unlock();
    return result;
}

static int inject(gb_device_t *device, call_t *call) {
    int32_t step;
    int result = DONE;
    if (call->in_count != 3) return MALFORMED;
    step = GB_SATURATE(gb_signed(call->in[0]), 30);
    if (call->in[1] && (call->in[1] > (uint32_t)device->pll.set[GB_MAX_INJECTION] ||
                        gb_abs(step) < LEAST_TONE || gb_abs(step) > MOST_TONE ||
                        call->in[2] > LONGEST_LEASE)) {
        return OUT_OF_RANGE;
    }
    gb_port_lock();
    if (call->in[1] && !device->running) {
        result = STOPPED;
    } else {
        device->pll.wanted_step = step;
        device->pll.wanted_amplitude = gb_signed(call->in[1]);
        device->lease = device->lease_left = call->in[2];
    }
    gb_port_unlock();
    return result;
}

/* From the record asked for, or else from the oldest that is kept. */
static int telemetry(gb_device_t *device, call_t *call) {
    uint32_t index, made;
    int count, n;
    if (call->in_count != 1) return MALFORMED;
    gb_port_lock();
    made = device->records_made;
    gb_port_unlock();
    /* The oldest is left alone, as the interrupt may overwrite it while this copies. */
    index = call->in[0];
    if (index > made || made - index >= GB_RECORDS) index = made < GB_RECORDS ? 0 : made - (GB_RECORDS - 1);
    answer(call, index);
    for (count = 0; count < RECORDS_PER_REPLY && index != made; count++, index++) {
        const int32_t *record = device->records[index & (GB_RECORDS - 1)];
        for (n = 0; n < GB_RECORD_WORDS; n++) answer(call, (uint32_t)record[n]);
    }
    return DONE;
}

static int obey(gb_device_t *device, uint32_t header, call_t *call) {
    if ((header & 0xFF) != GB_PROTOCOL_VERSION) return WRONG_VERSION;
    gb_port_lock();
    device->lease_left = device->lease;
    gb_port_unlock();
    switch ((header >> 8) & 0xFF) {
    case STATUS: return status(device, call);
    case STAGE: return stage(device, call);
    case READ: return read_set(device, call);
    case REPLAY: return replay(device, call);
    case COMMIT: return commit(device, call);
    case INJECT: return inject(device, call);
    case TELEMETRY: return telemetry(device, call);
    default: return MALFORMED;
    }
}

void gb_device_receive(gb_device_t *device, uint16_t octet) {
    const int count = gb_receive(&device->receiver, octet);
    uint32_t header;
    call_t call;
    if (!count) return;
    header = device->receiver.words[0];
    if (header & 0x8000) return; /* a reply, echoed by the line */
    call.in = device->receiver.words + 1;
    call.in_count = count - 1;
    call.out = device->reply;
    call.out_count = 2;
    device->reply[0] = (header & UINT32_C(0xFFFFFF00)) | 0x8000 | GB_PROTOCOL_VERSION;
    device->reply[1] = (uint32_t)obey(device, header, &call);
    gb_send(device->reply, call.out_count);
}
