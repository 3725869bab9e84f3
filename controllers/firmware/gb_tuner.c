/* The two gain layers. One update is spread over ten samples, so that none of them is long. */
#include "gb_pll.h"

#define MARGIN_KP GB_BIT(28) /* Q30 */
#define MARGIN_KI (3 * GB_BIT(27))
#define FULL_ALARM (GB_BIT(18) - 1)

/* With a neuron's addresses fixed, the longest sample is 40 instructions shorter. */
#ifdef __GNUC__
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#else
#define ALWAYS_INLINE static inline
#endif

/* 1.5 z - 0.5 z^3 of a Q26 sum, saturated at 1, in Q30. Its slope is 1.5 times the flatness. */
static inline int32_t cubic(int32_t sum, int32_t *flatness) {
    int32_t z = GB_SATURATE(sum, 26) * 16, square_q28 = gb_mul(z, z);
    *flatness = GB_BIT(28) - square_q28;
    return gb_mul(z, 3 * GB_BIT(28) - square_q28) * 8;
}

static inline int32_t share(int32_t value) { return gb_clamp(value, 0, GB_ONE - 1); }

static inline int32_t product(int32_t a_q30, int32_t b) { return gb_mul(a_q30, b) * 4; }

/* Takes the steady sinusoid with this phase out of the residual. It adapts at 1/8, or 1/32 when slow. */
static inline void cancel(gb_pll_t *pll, int which, int32_t cosine, int32_t sine, int slow) {
    int32_t *known = pll->known + 2 * which;
    int32_t residual = pll->residual - gb_mul(known[0], cosine) - gb_mul(known[1], sine);
    known[0] = GB_SATURATE(known[0] + (gb_mul(residual, cosine) * 2 >> 2 * slow), 25);
    known[1] = GB_SATURATE(known[1] + (gb_mul(residual, sine) * 2 >> 2 * slow), 25);
    pll->residual = residual;
}

static inline void cancel_harmonic(gb_pll_t *pll, int which, uint32_t order) {
    cancel(pll, which, gb_cosine(order * pll->grid_angle), gb_sine(order * pll->grid_angle), 1);
}

static void measure(gb_pll_t *pll, const gb_input_t *input) {
    int32_t v_alpha = gb_measured(input->v_alpha), v_beta = gb_measured(input->v_beta);
    int32_t ud_q18 = gb_mul(v_alpha, pll->cosine) + gb_mul(v_beta, pll->sine);
    int32_t vi_q8 = gb_mul(v_alpha, gb_measured(input->i_alpha)) + gb_mul(v_beta, gb_measured(input->i_beta));
    int32_t power = GB_SATURATE(gb_mul(gb_abs(vi_q8), pll->set[GB_POWER_GAIN]), 18) * 4096;
    int32_t sag = GB_SATURATE(6 * GB_BIT(18) - gb_mul(ud_q18, pll->set[GB_SAG_GAIN]), 18) * 4096;
    pll->inputs[0] += (power - pll->inputs[0]) >> 6;
    pll->inputs[1] += (sag - pll->inputs[1]) >> 6;

    pll->residual = gb_mul(pll->uq_sum, INT32_C(1717986918)); /* a tenth, from Q16 to Q18 */
    pll->uq_sum = 0;
    pll->grid_angle += (uint32_t)(GB_SAMPLES_PER_UPDATE * (pll->set[GB_NOMINAL_STEP] + (pll->speed >> 4)));
    if (pll->amplitude > 0) {
        cancel(pll, 0, pll->tone_cosine, pll->tone_sine, 0);
    } else {
        pll->known[0] = pll->known[1] = 0;
    }
    pll->ripple += (((gb_abs(pll->known[0]) + gb_abs(pll->known[1])) >> 2) - pll->ripple) >> 7;
}

static void detect(gb_pll_t *pll) {
    /* A tone mixes with the grid's harmonics, so the dead band widens by a sixteenth of its ripple. */
    const int32_t dead_band = pll->set[GB_DEAD_BAND] + (pll->ripple >> 4);
    pll->smooth[0] += (pll->residual - pll->smooth[0]) >> 1;
    pll->smooth[1] += (pll->smooth[0] - pll->smooth[1]) >> 1;
    pll->level += (gb_abs(pll->smooth[1]) - pll->level) >> 3;
    /* While a tone fades its canceller lags, so it also widens by 2 V for each ampere. */
    pll->allowance += 8 * gb_abs(pll->amplitude - pll->last_amplitude) - (pll->allowance >> 6);
    pll->last_amplitude = pll->amplitude;
    pll->alarm = gb_mul(pll->level - dead_band - pll->allowance, pll->set[GB_ALARM_GAIN]);
    pll->alarm = gb_clamp(pll->alarm, 0, FULL_ALARM);
}

/* The retreat to learn: that at which the relapse began, and a margin. One lesson adds at most a half. */
static inline int32_t lesson(int32_t learnt, int32_t reflex, int32_t margin) {
    return share(learnt + gb_clamp(product(GB_ONE - learnt, reflex) + margin, 0, GB_BIT(29)));
}

static void retreat(gb_pll_t *pll) {
    int32_t kp_left = GB_ONE - pll->learnt[0], ki_left = GB_ONE - pll->learnt[1];
    if (pll->alarm > 0) {
        if (pll->calm >= GB_CALM_UPDATES) {
            /* One that comes before the gains have had time to rise is not their doing. */
            pll->teaching = pll->calm >= 2 * GB_CALM_UPDATES && pll->calm < GB_RELAPSE_UPDATES &&
                            pll->set[GB_LEARNING_RATE] > 0;
            pll->target[0] = lesson(pll->learnt[0], pll->reflex, MARGIN_KP);
            pll->target[1] = lesson(pll->learnt[1], pll->reflex, MARGIN_KI);
        }
        /* An instability that the recovery ran into grows gently. A blow from outside teaches nothing. */
        if (pll->alarm == FULL_ALARM || pll->allowance > GB_BIT(18)) pll->teaching = 0;
        pll->calm = 0;
        pll->reflex = share(pll->reflex + pll->alarm * 2048);
    } else {
        if (pll->calm < GB_RELAPSE_UPDATES) pll->calm++;
        if (pll->calm >= GB_CALM_UPDATES) pll->reflex = share(pll->reflex - pll->set[GB_RECOVERY]);
    }
    kp_left = product(kp_left, GB_ONE - pll->base[0]);
    ki_left = product(ki_left, GB_ONE - pll->base[1]);
    /* A low kp is stable only with a low ki. */
    if (ki_left > kp_left) ki_left = kp_left;
    pll->kp_extra = product(product(kp_left, GB_ONE - pll->reflex), pll->set[GB_KP_SPAN]);
    pll->ki_extra = product(product(ki_left, GB_ONE - pll->reflex), pll->set[GB_KI_SPAN]);
    pll->learning = pll->teaching && pll->calm > 0 && pll->calm < GB_CALM_UPDATES;
    pll->updates += (uint32_t)pll->learning;
}

/* Adds a hidden neuron's part to the two output sums, and returns its activation. */
static inline int32_t neuron(const int32_t *w, const int32_t *x, int32_t *sums, int32_t *flatness) {
    int32_t hidden = cubic(gb_mul(w[0], x[0]) + gb_mul(w[1], x[1]) + gb_mul(w[2], x[2]), flatness);
    sums[0] += gb_mul(w[3], hidden);
    sums[1] += gb_mul(w[4], hidden);
    return hidden;
}

/* The operating point moves slowly, so a pass takes eight updates: one for each neuron, and one to finish. */
static void offline_layer(gb_pll_t *pll) {
    int32_t flatness, j = pll->offline_neuron;
    int p;
    pll->offline_neuron = (j + 1) & 7;
    if (j < GB_HIDDEN) {
        neuron(pll->set + GB_OFFLINE + j * GB_NEURON, pll->offline_inputs, pll->offline_sums, &flatness);
        return;
    }
    for (p = 0; p < GB_OUTPUTS; p++) {
        pll->base[p] += (share(cubic(pll->offline_sums[p], &flatness)) - pll->base[p]) >> 3;
        pll->offline_sums[p] = 0;
    }
    pll->offline_inputs[0] = pll->inputs[0];
    pll->offline_inputs[1] = pll->inputs[1];
}

static inline void online_neurons(gb_pll_t *pll, int first, int end) {
    const int32_t x[GB_INPUTS] = {pll->inputs[0], pll->inputs[1], pll->inputs[2]};
    int32_t sums[GB_OUTPUTS] = {first ? pll->sums[0] : 0, first ? pll->sums[1] : 0};
    int j;
    for (j = first; j < end; j++) {
        pll->hidden[j] = neuron(pll->online + j * GB_NEURON, x, sums, &pll->flatness[j]);
    }
    pll->sums[0] = sums[0];
    pll->sums[1] = sums[1];
}

/* The deltas carry the learning rate. */
static void online_outputs(gb_pll_t *pll) {
    int p;
    for (p = 0; p < GB_OUTPUTS; p++) {
        int32_t flatness, output = cubic(pll->sums[p], &flatness);
        int32_t delta_q28 = gb_mul((pll->target[p] >> 1) - (output >> 1), flatness) * 12;
        pll->learnt[p] = share(output);
        pll->delta[p] = gb_mul(delta_q28, pll->set[GB_LEARNING_RATE]) * 4;
    }
}

static inline void descend(int32_t *weight, int32_t *change, int32_t momentum, int32_t delta, int32_t x) {
    *change = gb_mul(delta, x) + gb_mul(momentum, *change);
    *weight = GB_SATURATE(*weight + *change, 30);
}

/* Back-propagates through one neuron. Between lessons its outputs are forgotten: slowly, or at once
 * after a blow, which may have changed the grid. */
ALWAYS_INLINE void learn(gb_pll_t *pll, int j) {
    int32_t *w = pll->online + j * GB_NEURON, *change = pll->change + j * GB_NEURON;
    if (pll->learning) {
        const int32_t momentum = pll->set[GB_MOMENTUM], hidden = pll->hidden[j];
        int32_t back_q26 = gb_mul(pll->delta[0], w[3]) + gb_mul(pll->delta[1], w[4]);
        int32_t delta = GB_SATURATE(gb_mul(back_q26, pll->flatness[j] * 6), 25) * 64;
        descend(w, change, momentum, delta, pll->inputs[0]);
        descend(w + 1, change + 1, momentum, delta, pll->inputs[1]);
        descend(w + 2, change + 2, momentum, delta, pll->inputs[2]);
        descend(w + 3, change + 3, momentum, pll->delta[0], hidden);
        descend(w + 4, change + 4, momentum, pll->delta[1], hidden);
    } else if (pll->alarm == FULL_ALARM) {
        w[3] -= (w[3] + 4) >> 3;
        w[4] -= (w[4] + 4) >> 3;
    } else {
        w[3] -= (w[3] + GB_BIT(17)) >> 18;
        w[4] -= (w[4] + GB_BIT(17)) >> 18;
    }
}

void gb_tuner_step(gb_pll_t *pll, const gb_input_t *input) {
    const int32_t tick = pll->tick;
    pll->tick = tick == GB_SAMPLES_PER_UPDATE - 1 ? 0 : tick + 1;
    switch (tick) {
    case 0:
        measure(pll, input);
        break;
    case 1:
        cancel_harmonic(pll, 1, 2); /* unbalance */
        cancel_harmonic(pll, 2, 6); /* 5th and 7th */
        break;
    case 2:
        cancel_harmonic(pll, 3, 12); /* 11th and 13th */
        detect(pll);
        break;
    case 3:
        retreat(pll);
        break;
    case 4:
        online_neurons(pll, 0, 4);
        break;
    case 5:
        online_neurons(pll, 4, GB_HIDDEN);
        online_outputs(pll);
        break;
    case 6:
        offline_layer(pll);
        learn(pll, 0);
        break;
    case 7:
        learn(pll, 1);
        learn(pll, 2);
        break;
    case 8:
        learn(pll, 3);
        learn(pll, 4);
        break;
    default:
        learn(pll, 5);
        learn(pll, 6);
    }
}
