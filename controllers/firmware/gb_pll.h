/* An SRF-PLL with an offline and an online gain layer, and the phase reference of an injected tone.
 * Call gb_pll_step, gb_injection_step and gb_tuner_step in that order, at 10 kHz. */
#ifndef GB_PLL_H
#define GB_PLL_H

#include "gb_fixed.h"

#define GB_INPUTS 3
#define GB_HIDDEN 7
#define GB_OUTPUTS 2
#define GB_NEURON (GB_INPUTS + GB_OUTPUTS) /* a hidden neuron's weights: in, then out */
#define GB_WEIGHTS (GB_HIDDEN * GB_NEURON)
#define GB_SAMPLES_PER_UPDATE 10
#define GB_CALM_UPDATES 200     /* an alarm is over after this many without */
#define GB_RELAPSE_UPDATES 5000 /* and one that starts sooner than this is a relapse */

/* The words of a parameter set. */
enum {
    GB_NOMINAL_STEP,  /* Q32 turns a sample */
    GB_SAG_GAIN,      /* Q32 per volt */
    GB_POWER_GAIN,    /* Q42 per volt-ampere */
    GB_KP_MIN,        /* Q44 turns a sample, per volt */
    GB_KP_SPAN,       /* Q44 */
    GB_KI_MIN,        /* Q50 turns a sample squared, per volt */
    GB_KI_SPAN,       /* Q50 */
    GB_DEAD_BAND,     /* Q18 volts */
    GB_ALARM_GAIN,    /* Q32 per volt */
    GB_RECOVERY,      /* Q30 an update */
    GB_LEARNING_RATE, /* Q32 */
    GB_MOMENTUM,      /* Q32 */
    GB_MAX_INJECTION, /* Q16 amperes */
    GB_OFFLINE,       /* GB_WEIGHTS of Q28 */
    GB_ONLINE = GB_OFFLINE + GB_WEIGHTS,
    GB_SET_WORDS = GB_ONLINE + GB_WEIGHTS
};

/* Amplitude-invariant space vectors in Q16 volts and amperes, which saturate at 1024. */
typedef struct {
    int32_t v_alpha, v_beta, i_alpha, i_beta;
} gb_input_t;

/* An input in Q20. */
static inline int32_t gb_measured(int32_t value_q16) { return GB_SATURATE(value_q16, 26) * 16; }

typedef struct {
    /* For the current controller, valid after the three calls. */
    uint32_t angle;
    int32_t cosine, sine;             /* Q30, of the angle */
    int32_t injection_d, injection_q; /* Q16 amperes, to add to the current's reference */
    int32_t tone_step;                /* Q32 turns a sample, in the dq frame */
    int32_t amplitude;                /* Q16 amperes; run the repetitive controller while it is not zero */

    /* Set by the caller. */
    int32_t wanted_step, wanted_amplitude;

    uint32_t next_angle, tone_phase;
    uint32_t grid_angle;            /* turns with the grid, without the ripple of the proportional path */
    int32_t tone_cosine, tone_sine; /* Q30 */
    int32_t uq;                     /* Q18 volts */
    int32_t uq_sum;                 /* Q16 volts */
    int32_t speed;                  /* Q36 turns a sample, off nominal */
    int32_t kp_extra, ki_extra;     /* above the least gains, in their formats */

    /* The detector, in Q18 volts. */
    int32_t residual, smooth[2], level, allowance, ripple;
    int32_t known[8];       /* Q20 volts: cosine and sine of the tone, and of each harmonic */
    int32_t last_amplitude; /* Q16 amperes */
    int32_t alarm;          /* Q18: F(uq) */

    /* Retreats, in Q30: 0 is the highest gain and 1 the lowest. */
    int32_t reflex, base[GB_OUTPUTS], learnt[GB_OUTPUTS], target[GB_OUTPUTS];

    int32_t tick, calm, teaching, learning;
    uint32_t updates;
    int32_t inputs[GB_INPUTS], hidden[GB_HIDDEN], delta[GB_OUTPUTS]; /* Q30 */
    int32_t flatness[GB_HIDDEN];                                     /* Q28: 1 - z^2 */
    int32_t sums[GB_OUTPUTS];                                        /* Q26 */
    int32_t offline_neuron, offline_inputs[GB_INPUTS], offline_sums[GB_OUTPUTS];
    int32_t online[GB_WEIGHTS], change[GB_WEIGHTS];                  /* Q28 */
    int32_t set[GB_SET_WORDS];
} gb_pll_t;

/* No sum can overflow under a set that passes this, whatever the inputs. */
int gb_set_is_valid(const int32_t *set);

/* Copies the set, and starts from the lowest gains. */
void gb_pll_init(gb_pll_t *pll, const int32_t *set);

void gb_pll_step(gb_pll_t *pll, const gb_input_t *input);
void gb_injection_step(gb_pll_t *pll);

/* Does a tenth of an update. */
void gb_tuner_step(gb_pll_t *pll, const gb_input_t *input);

#endif
