/* The grid's voltage for an RT Box model, made from the Stimulus block. See docs/rt-box.md. */

#include <math.h>
#include <string.h>

#define GRID_TONES 64
#define GRID_STIMULUS_WIDTH (4 + 5 * GRID_TONES + 1)
#define GRID_LAYERS 4 /* stimuli that can be fading into each other */
#define GRID_PI 3.14159265358979323846

typedef struct {
    double re, im;
} GridPhasor;

typedef struct {
    double voltage_pu, angle_rad, fade_s, age_s;
    int tones;
    /* Each tone is turned by one multiplication a step, so that a step needs no sine for it. */
    GridPhasor turn[GRID_TONES], magnitude[GRID_TONES], angle[GRID_TONES];
} GridLayer;

typedef struct {
    GridLayer layer[GRID_LAYERS]; /* a ring, from `oldest` */
    int oldest, layers;
    double serial, carrier_turns;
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

static inline void grid_add_layer(GridSource *grid, const double *stimulus, double step_s) {
    GridLayer *layer;
    int tone;
    if (grid->layers == GRID_LAYERS) {
        /* The next oldest must now stand alone, or it would fade in from zero volts. */
        grid->oldest = (grid->oldest + 1) % GRID_LAYERS;
        grid->layer[grid->oldest].fade_s = 0;
        grid->layers--;
    }
    layer = &grid->layer[(grid->oldest + grid->layers++) % GRID_LAYERS];
    layer->voltage_pu = stimulus[1];
    layer->angle_rad = stimulus[2];
    layer->fade_s = stimulus[3];
    layer->age_s = 0;
    layer->tones = 0;
    for (tone = 0; tone < GRID_TONES; tone++) {
        const double *row = stimulus + 4 + 5 * tone;
        if (row[1] != 0 || row[2] != 0 || row[3] != 0 || row[4] != 0) {
            double step_rad = 2 * GRID_PI * row[0] * step_s;
            layer->turn[layer->tones] = (GridPhasor){cos(step_rad), sin(step_rad)};
            layer->magnitude[layer->tones] = (GridPhasor){row[1], row[2]};
            layer->angle[layer->tones++] = (GridPhasor){row[3], row[4]};
        }
    }
}

/* Call once a step. The three voltages are per unit of the rated peak, line to neutral. */
static inline void grid_source_step(GridSource *grid, const double *stimulus, double f0_hz, double step_s,
                                    double *phases_pu) {
    double magnitude_pu = 0, angle_rad = 0;
    int order, tone, phase, hidden = 0;
    if (stimulus[0] != grid->serial && stimulus[0] == stimulus[GRID_STIMULUS_WIDTH - 1]) {
        grid->serial = stimulus[0];
        grid_add_layer(grid, stimulus, step_s);
    }
    for (order = 0; order < grid->layers; order++) {
        GridLayer *layer = &grid->layer[(grid->oldest + order) % GRID_LAYERS];
        double new_magnitude_pu = layer->voltage_pu, new_angle_rad = layer->angle_rad, share = 1;
        for (tone = 0; tone < layer->tones; tone++) {
            new_magnitude_pu += grid_turn(&layer->magnitude[tone], layer->turn[tone]);
            new_angle_rad += grid_turn(&layer->angle[tone], layer->turn[tone]);
        }
        if (layer->age_s < layer->fade_s) {
            share = (1 - cos(GRID_PI * layer->age_s / layer->fade_s)) / 2;
        } else {
            hidden = order;
        }
        layer->age_s += step_s;
        magnitude_pu += share * (new_magnitude_pu - magnitude_pu);
        angle_rad += share * (new_angle_rad - angle_rad);
    }
    grid->oldest = (grid->oldest + hidden) % GRID_LAYERS;
    grid->layers -= hidden;
    for (phase = 0; phase < 3; phase++) {
        phases_pu[phase] = magnitude_pu * cos(2 * GRID_PI * (grid->carrier_turns - phase / 3.0) + angle_rad);
    }
    grid->carrier_turns = fmod(grid->carrier_turns + f0_hz * step_s, 1);
    grid->steps++;
}

/* The seventh signal of the Samples block, which takes one sample in every `steps_per_sample`. */
static inline double grid_source_counter(const GridSource *grid, unsigned steps_per_sample) {
    return (double)(grid->steps / steps_per_sample % 1000000);
}
