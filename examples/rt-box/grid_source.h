/* The grid's voltage for an RT Box model, made from the Stimulus and Program blocks. See
   docs/reference/rt-box.md. */

#include <math.h>
#include <string.h>

#define GRID_FORMAT 2 /* the sixth signal of the Status block */
#define GRID_TONES 64
#define GRID_STIMULUS_WIDTH (4 + 5 * GRID_TONES + 1)
#define GRID_STAGES 65
#define GRID_PROGRAM_TONES 128
#define GRID_PROGRAM_WIDTH (5 + 14 * GRID_STAGES + 5 * GRID_PROGRAM_TONES + 1)
#define GRID_COUNTER_MODULUS 1000000
#define GRID_LAYERS 4 /* stimuli that can be fading into each other */
#define GRID_SLOTS (GRID_LAYERS + 1) /* and one that is being made ready */
#define GRID_PI 3.14159265358979323846

typedef struct {
    double re, im;
} GridPhasor;

/* A tone is turned by one multiplication a step, so that a step needs no sine for it. */
typedef struct {
    double frequency_hz;
    GridPhasor magnitude, angle, turn;
} GridTone;

/* As a row of the Program block has it. The slip is the frequency less f0. */
typedef struct {
    double start_s, fade_s, linear, tones, voltage_pu[3], angle_rad[3];
    double turns, slip_hz, slip_change_hz, rocof_hz_per_s;
} GridStage;

typedef struct {
    GridStage stage;
    double age_s;
    int ready_tones;
    GridTone tone[GRID_TONES];
} GridLayer;

typedef struct {
    double start_count, carrier_turns, first_turns;
    int stages, next_stage, tones, ready_tones, next_tone;
    unsigned long long first_step;
    GridStage stage[GRID_STAGES];
    GridTone tone[GRID_PROGRAM_TONES];
} GridProgram;

typedef struct {
    GridLayer layer[GRID_SLOTS]; /* a ring, from `oldest` */
    int oldest, layers, has_next;
    GridProgram program[2]; /* one plays while the other waits for its start */
    int playing, is_waiting;
    double serial, program_serial, carrier_turns;
    unsigned long long steps;
} GridSource;

static inline void grid_source_start(GridSource *grid) { memset(grid, 0, sizeof *grid); }

/* Returns the real part, and turns the phasor on to the next step. */
static inline double grid_turn(GridPhasor *phasor, GridPhasor turn) {
    double re = phasor->re;
    phasor->re = re * turn.re - phasor->im * turn.im;
    phasor->im = re * turn.im + phasor->im * turn.re;
    return re;
}

/* Counts from the oldest. The one after the last is the next stimulus. */
static inline GridLayer *grid_layer(GridSource *grid, int order) {
    return &grid->layer[(grid->oldest + order) % GRID_SLOTS];
}

static inline GridTone grid_tone(const double *row) {
    return (GridTone){row[0], {row[1], row[2]}, {row[3], row[4]}, {1, 0}};
}

/* One tone a step is made ready, since the sines of all would overrun the step. */
static inline void grid_make_ready(GridTone *tone, double step_s) {
    double step_rad = 2 * GRID_PI * tone->frequency_hz * step_s;
    tone->turn = (GridPhasor){cos(step_rad), sin(step_rad)};
}

/* How far programs have moved the carrier's phase: the integral of the slip. */
static inline double grid_slipped_turns(GridSource *grid) {
    const GridLayer *layer = grid_layer(grid, grid->layers ? grid->layers - 1 : 0);
    const GridStage *stage = &layer->stage;
    double age_s = layer->age_s, fade_s = stage->fade_s, share_integral_s = age_s - fade_s / 2;
    if (stage->slip_change_hz != 0 && age_s < fade_s) {
        share_integral_s = stage->linear != 0 ? age_s * age_s / (2 * fade_s)
                                              : (age_s - fade_s / GRID_PI * sin(GRID_PI * age_s / fade_s)) / 2;
    }
    return stage->turns + (stage->slip_hz + stage->rocof_hz_per_s * age_s / 2) * age_s +
           stage->slip_change_hz * share_integral_s;
}

/* Lets the layer after the last be heard. */
static inline void grid_add_layer(GridSource *grid) {
    grid->has_next = 0;
    if (grid->layers < GRID_LAYERS) {
        grid->layers++;
    } else {
        /* The next oldest must now stand alone, or it would fade in from zero volts. */
        grid->oldest = (grid->oldest + 1) % GRID_SLOTS;
        grid_layer(grid, 0)->stage.fade_s = 0;
    }
}

/* Copies the stimulus, in place of any that is not ready yet. It ends every program. */
static inline void grid_take_next(GridSource *grid, const double *stimulus) {
    GridLayer *next = grid_layer(grid, grid->layers);
    int tone, phase, tones = 0;
    memset(&next->stage, 0, sizeof next->stage);
    for (phase = 0; phase < 3; phase++) {
        next->stage.voltage_pu[phase] = stimulus[1];
        next->stage.angle_rad[phase] = stimulus[2];
    }
    next->stage.fade_s = stimulus[3];
    next->age_s = next->ready_tones = 0;
    for (tone = 0; tone < GRID_TONES; tone++) {
        const double *row = stimulus + 4 + 5 * tone;
        if (row[1] != 0 || row[2] != 0 || row[3] != 0 || row[4] != 0) {
            next->tone[tones++] = grid_tone(row);
        }
    }
    next->stage.tones = tones;
    grid->has_next = 1;
    grid->is_waiting = grid->program[grid->playing].stages = 0;
}

static inline void grid_prepare_next(GridSource *grid, double step_s) {
    GridLayer *next = grid_layer(grid, grid->layers);
    if (next->ready_tones < next->stage.tones) {
        grid_make_ready(&next->tone[next->ready_tones++], step_s);
    } else {
        next->stage.turns = grid_slipped_turns(grid);
        grid_add_layer(grid);
    }
}

/* The seventh signal of the Samples block, which takes one sample in every `steps_per_sample`. */
static inline double grid_source_counter(const GridSource *grid, unsigned steps_per_sample) {
    return (double)(grid->steps / steps_per_sample % GRID_COUNTER_MODULUS);
}

/* From the first value of the Program block and its last, so that the others are read only when needed. */
static inline int grid_program_is_new(const GridSource *grid, double first, double last) {
    return first == last && first != grid->program_serial;
}

/* Copies the Program block, in place of any program that has not started yet. */
static inline void grid_program_take(GridSource *grid, const double *values) {
    GridProgram *program = &grid->program[!grid->playing];
    int stage, tone;
    grid->program_serial = values[0];
    if (values[1] != GRID_FORMAT) {
        return;
    }
    program->start_count = values[2];
    program->carrier_turns = values[3];
    program->stages = (int)values[4];
    program->next_stage = program->tones = program->ready_tones = program->next_tone = 0;
    memcpy(program->stage, values + 5, program->stages * sizeof(GridStage));
    for (stage = 0; stage < program->stages; stage++) {
        program->tones += (int)program->stage[stage].tones;
    }
    for (tone = 0; tone < program->tones; tone++) {
        program->tone[tone] = grid_tone(values + 5 + 14 * GRID_STAGES + 5 * tone);
    }
    grid->is_waiting = 1;
}

/* Makes the waiting program ready, and starts it at its count, or at once if that has gone by. */
static inline void grid_prepare_program(GridSource *grid, double step_s, unsigned steps_per_sample) {
    GridProgram *program = &grid->program[!grid->playing];
    double past = grid_source_counter(grid, steps_per_sample) - program->start_count;
    if (program->ready_tones < program->tones) {
        grid_make_ready(&program->tone[program->ready_tones++], step_s);
    } else if (fmod(past + GRID_COUNTER_MODULUS, GRID_COUNTER_MODULUS) < GRID_COUNTER_MODULUS / 2) {
        program->first_step = grid->steps;
        program->first_turns = grid_slipped_turns(grid);
        if (program->carrier_turns >= 0) {
            grid->carrier_turns = program->carrier_turns;
            program->first_turns = 0;
        }
        grid->playing = !grid->playing;
        grid->is_waiting = 0;
    }
}

/* Call once a step, before grid_source_step. A stage starts on the step that is nearest to its time. */
static inline void grid_program_step(GridSource *grid, double step_s, unsigned steps_per_sample) {
    GridProgram *program;
    double age_s;
    if (grid->is_waiting) {
        grid_prepare_program(grid, step_s, steps_per_sample);
    }
    program = &grid->program[grid->playing];
    age_s = (double)(grid->steps - program->first_step) * step_s;
    if (program->next_stage < program->stages &&
        program->stage[program->next_stage].start_s < age_s + step_s / 2) {
        GridLayer *layer = grid_layer(grid, grid->layers);
        layer->stage = program->stage[program->next_stage++];
        layer->stage.turns = fmod(layer->stage.turns + program->first_turns, 1);
        layer->age_s = age_s - layer->stage.start_s;
        memcpy(layer->tone, program->tone + program->next_tone, (int)layer->stage.tones * sizeof(GridTone));
        program->next_tone += (int)layer->stage.tones;
        grid_add_layer(grid);
    }
}

/* How far a layer has faded in. */
static inline double grid_share(const GridLayer *layer) {
    double progress;
    if (layer->stage.fade_s == 0 || layer->age_s >= layer->stage.fade_s) {
        return 1;
    }
    progress = layer->age_s > 0 ? layer->age_s / layer->stage.fade_s : 0;
    return layer->stage.linear != 0 ? progress : (1 - cos(GRID_PI * progress)) / 2;
}

/* Call once a step. The three voltages are per unit of the rated peak, line to neutral. */
static inline void grid_source_step(GridSource *grid, const double *stimulus, double f0_hz, double step_s,
                                    double *phases_pu) {
    double magnitude_pu[3] = {0, 0, 0}, angle_rad[3] = {0, 0, 0}, turns;
    int order, tone, phase, hidden = 0;
    if (stimulus[0] != grid->serial && stimulus[0] == stimulus[GRID_STIMULUS_WIDTH - 1]) {
        grid->serial = stimulus[0];
        grid_take_next(grid, stimulus);
    }
    if (grid->has_next) {
        grid_prepare_next(grid, step_s);
    }
    turns = grid->carrier_turns + grid_slipped_turns(grid);
    for (order = 0; order < grid->layers; order++) {
        GridLayer *layer = grid_layer(grid, order);
        double ripple_pu = 0, ripple_rad = 0, share = grid_share(layer);
        for (tone = 0; tone < (int)layer->stage.tones; tone++) {
            ripple_pu += grid_turn(&layer->tone[tone].magnitude, layer->tone[tone].turn);
            ripple_rad += grid_turn(&layer->tone[tone].angle, layer->tone[tone].turn);
        }
        for (phase = 0; phase < 3; phase++) {
            magnitude_pu[phase] += share * (layer->stage.voltage_pu[phase] + ripple_pu - magnitude_pu[phase]);
            angle_rad[phase] += share * (layer->stage.angle_rad[phase] + ripple_rad - angle_rad[phase]);
        }
        if (share == 1) {
            hidden = order;
        }
        layer->age_s += step_s;
    }
    grid->oldest = (grid->oldest + hidden) % GRID_SLOTS;
    grid->layers -= hidden;
    for (phase = 0; phase < 3; phase++) {
        phases_pu[phase] = magnitude_pu[phase] * cos(2 * GRID_PI * (turns - phase / 3.0) + angle_rad[phase]);
    }
    grid->carrier_turns = fmod(grid->carrier_turns + f0_hz * step_s, 1);
    grid->steps++;
}
