/* The example's control law in a library that does to its host what real ones do, and can be made to fail.
 * With -DPLECS it is a PLECS DLL block, and with -DIEC it looks like an IEC 61400-27 library.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cigre.h"
#include "inverter.h"

#define AS_DEFAULT(name, usual, ...) usual,
/* In globals, with no states declared. */
static Parameters tuning = {PARAMETERS(AS_DEFAULT)};
static State state;

#if defined(IEC)
EXPORT void *Model_Instance(void) { return NULL; }
EXPORT void *Model_GetInfo(void) { abort(); }

#elif defined(PLECS)
typedef struct { const double *u; double *y, *x; const double *p; double time_s; const char *error; void *own; } Block;

EXPORT void plecsSetSizes(int sizes[4]) { memcpy(sizes, (int[]){9, 5, 0, 2}, 4 * sizeof(int)); }
EXPORT void plecsStart(Block *block) { tuning.H = block->p[0]; }
EXPORT void plecsOutput(Block *block) {
    inverter_step(&state, &tuning, (const Inputs *)block->u, (Outputs *)block->y);
    if (block->time_s > block->p[1]) block->error = "the licence has run out";
}

#else
enum { NONE, CRASH, HANG, NOT_A_NUMBER, REPORT, EXIT, NEGATIVE };
typedef struct { int8_t run; double Va, Vb, Vc; int16_t counts[3]; float Pref, Vref, Vdc; } In;
typedef struct { uint8_t pwm_enable; float duty[3]; int16_t minus_five; double time_s; } Out;
typedef struct { int8_t fault; double above_pu; float gain; const char *label; double blocks_after_s, dc_kv; } Set;

static const SignalInfo inputs[] = {
    {"run", NULL, NULL, INT8, 1},  {"Va", "", "kV", DOUBLE, 1},    {"Vb", "", "kV", DOUBLE, 1},
    {"Vc", "", "kV", DOUBLE, 1},   {"Iadc", "", "", INT16, 3},     {"Pref", "", "pu", FLOAT, 1},
    {"Vref", "", "pu", FLOAT, 1},  {"Vdc", "really in volts", "kV", FLOAT, 1},
};
static const SignalInfo outputs[] = {
    {"pwm_enable", "", "", UINT8, 1}, {"duty", "", "", FLOAT, 3}, {"minus_five", "", "", INT16, 1},
    {"own_time", "", "s", DOUBLE, 1},
};
static const ParameterInfo parameters[] = {
    {"Fault", "", "", "", INT8, 0, {.whole = 0}, {.whole = 0}, {.whole = 6}},
    {"Above", "", "The fault comes above this order", "pu", DOUBLE, 0, {0.6}, {0}, {0}},
    {"Gain", "", "", "", FLOAT, 0, {.single = 0.1f}, {.single = 0}, {.single = 1000}},
    {"Label", "", "", "", TEXT, 0, {.text = "plain"}, {0}, {0}},
    {"BlocksAfter", "", "", "s", DOUBLE, 0, {1e9}, {0}, {0}},
    {"Vdc_nom", "", "really in volts", "kV", DOUBLE, 0, {1400}, {0}, {10}},
};
static const ModelInfo info = {
    {1, 1, 0, 0}, "Awkward", "0.9", .sample_time_s = SAMPLE_TIME_S, .mode = 0,
    COUNT(inputs), inputs, COUNT(outputs), outputs, COUNT(parameters), parameters,
};

EXPORT const ModelInfo *Model_GetInfo(void) {
    puts("Awkward controller, all rights reserved");
    fflush(stdout);
    return &info;
}

EXPORT int32_t Model_CheckParameters(Instance *instance) {
    Set *set = instance->parameters;
    if (!strcmp(set->label, "crash")) abort();
    instance->error = "that label is\nnot allowed";
    if (strcmp(set->label, "plain")) return ERROR;
    if (set->gain > 100) set->gain = 100, instance->message = "Gain is too high for the time step";
    return OK;
}

EXPORT int32_t Model_Initialize(Instance *instance) { return OK; }

EXPORT int32_t Model_Outputs(Instance *instance) {
    const In *in = instance->inputs;
    const Set *set = instance->parameters;
    Out *out = instance->outputs;
    Inputs usual = {{in->Va, in->Vb, in->Vc}, {0}, in->run, in->Pref * tuning.Sbase, in->Vref};
    Outputs made;
    for (int k = 0; k < 3; k++) usual.I[k] = in->counts[k] * -0.25e-3;
    inverter_step(&state, &tuning, &usual, &made);
    *out = (Out){instance->time_s < set->blocks_after_s, {0}, -5, instance->time_s};
    for (int k = 0; k < 3; k++) out->duty[k] = 0.5 + 1e3 * made.E[k] / in->Vdc;
    int fault = in->Pref > set->above_pu ? set->fault : NONE;
    if (fault) puts("about to fail"), fflush(stdout);
    if (fault == CRASH) *(volatile int *)8 = 0;
    for (volatile int spins = fault == HANG; spins;) continue;
    if (fault == NOT_A_NUMBER) out->duty[1] = NAN;
    if (fault == EXIT) exit(0);
    instance->error = "over-current";
    return fault == REPORT ? ERROR : fault == NEGATIVE ? -1 : OK;
}
#endif
