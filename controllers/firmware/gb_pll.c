/* The work of every sample: the PLL and the injection's reference. */
#include "gb_pll.h"

#define FADE_Q16 1024 /* amperes a sample */

int gb_set_is_valid(const int32_t *set) {
    static const int32_t most[GB_OFFLINE] = {
        [GB_NOMINAL_STEP] = GB_BIT(25),
        [GB_SAG_GAIN] = GB_BIT(28),
        [GB_POWER_GAIN] = INT32_MAX,
        [GB_KP_MIN] = GB_ONE - 1,
        [GB_KP_SPAN] = GB_ONE,
        [GB_KI_MIN] = GB_ONE - 1,
        [GB_KI_SPAN] = GB_ONE,
        [GB_DEAD_BAND] = GB_BIT(25),
        [GB_ALARM_GAIN] = GB_ONE,
        [GB_RECOVERY] = GB_BIT(27),
        [GB_LEARNING_RATE] = INT32_C(2105000000),
        [GB_MOMENTUM] = INT32_C(2105000000),
        [GB_MAX_INJECTION] = GB_BIT(23),
    };
    int n;
    for (n = 0; n < GB_SET_WORDS; n++) {
        int32_t low = n < GB_OFFLINE ? 0 : -GB_ONE, high = n < GB_OFFLINE ? most[n] : GB_ONE - 1;
        if (set[n] < low || set[n] > high) return 0;
    }
    return 1;
}

static void clear(int32_t *words, int count) {
    while (count--) words[count] = 0;
}

void gb_pll_init(gb_pll_t *pll, const int32_t *set) {
    int n;
    pll->angle = pll->next_angle = pll->tone_phase = pll->grid_angle = pll->updates = 0;
    pll->cosine = pll->sine = pll->tone_cosine = pll->tone_sine = 0;
    pll->injection_d = pll->injection_q = pll->tone_step = pll->amplitude = pll->last_amplitude = 0;
    pll->wanted_step = pll->wanted_amplitude = 0;
    pll->uq = pll->uq_sum = pll->speed = pll->kp_extra = pll->ki_extra = 0;
    pll->residual = pll->smooth[0] = pll->smooth[1] = pll->level = 0;
    pll->allowance = pll->ripple = pll->alarm = 0;
    pll->reflex = pll->tick = pll->teaching = pll->learning = pll->offline_neuron = 0;
    pll->calm = GB_RELAPSE_UPDATES;
    for (n = 0; n < GB_OUTPUTS; n++) {
        pll->base[n] = GB_ONE;
        pll->learnt[n] = pll->target[n] = pll->delta[n] = pll->sums[n] = pll->offline_sums[n] = 0;
    }
    /* Until they are measured, the inputs say that the grid is weak. The last is a constant bias. */
    pll->inputs[0] = pll->inputs[2] = GB_BIT(28);
    pll->inputs[1] = GB_ONE;
    for (n = 0; n < GB_INPUTS; n++) pll->offline_inputs[n] = pll->inputs[n];
    clear(pll->known, 8);
    clear(pll->hidden, GB_HIDDEN);
    clear(pll->flatness, GB_HIDDEN);
    clear(pll->change, GB_WEIGHTS);
    for (n = 0; n < GB_SET_WORDS; n++) pll->set[n] = set[n];
    for (n = 0; n < GB_WEIGHTS; n++) pll->online[n] = set[GB_ONLINE + n];
}

void gb_pll_step(gb_pll_t *pll, const gb_input_t *input) {
    uint32_t angle = pll->next_angle;
    int32_t cosine = gb_cosine(angle), sine = gb_sine(angle);
    int32_t uq = gb_mul(gb_measured(input->v_beta), cosine) - gb_mul(gb_measured(input->v_alpha), sine);
    /* Past 16 V and the tone's ripple, uq meets only the lowest gains. Otherwise a blow would wind the
     * integrator up before the tuner could act. */
    int32_t reach = GB_BIT(22) + pll->ripple, small = gb_clamp(uq, -reach, reach);
    int32_t speed = pll->speed + gb_mul(uq, pll->set[GB_KI_MIN]) + gb_mul(small, pll->ki_extra);
    int32_t push_q30 = gb_mul(uq, pll->set[GB_KP_MIN]) + gb_mul(small, pll->kp_extra);
    speed = GB_SATURATE(speed, 28);
    pll->next_angle = angle + (uint32_t)(pll->set[GB_NOMINAL_STEP] + (speed >> 4) + push_q30 * 4);
    pll->angle = angle;
    pll->cosine = cosine;
    pll->sine = sine;
    pll->speed = speed;
    pll->uq = uq;
    pll->uq_sum += uq >> 2;
}

void gb_injection_step(gb_pll_t *pll) {
    int32_t amplitude = pll->amplitude, goal;
    /* A tone fades out before the next fades in. */
    if (amplitude == 0) {
        pll->tone_step = pll->wanted_step;
        pll->tone_phase = 0;
    }
    goal = pll->tone_step == pll->wanted_step ? pll->wanted_amplitude : 0;
    amplitude = gb_clamp(goal, amplitude - FADE_Q16, amplitude + FADE_Q16);
    pll->amplitude = amplitude;
    pll->tone_phase += (uint32_t)pll->tone_step;
    pll->tone_cosine = gb_cosine(pll->tone_phase);
    pll->tone_sine = gb_sine(pll->tone_phase);
    pll->injection_d = gb_mul(amplitude * 4, pll->tone_cosine);
    pll->injection_q = gb_mul(amplitude * 4, pll->tone_sine);
}
