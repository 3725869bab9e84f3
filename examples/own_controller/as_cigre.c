/* The controller as an IEEE/CIGRE library. */
#include "cigre.h"
#include "inverter.h"

static const SignalInfo inputs[] = {
    {"V", "Terminal voltages", "kV", DOUBLE, 3},
    {"I", "Output currents", "kA", DOUBLE, 3},
    {"Enable", "1 to run", "", DOUBLE, 1},
    {"Pset", "Active power reference", "MW", DOUBLE, 1},
    {"Vset", "Voltage reference", "pu", DOUBLE, 1},
};
static const SignalInfo outputs[] = {
    {"E", "Bridge voltages", "kV", DOUBLE, 3},
    {"Freq", "Inner frequency", "Hz", DOUBLE, 1},
    {"Limited", "1 at the current limit", "", DOUBLE, 1},
};
#define AS_INFO(name, usual, least, most, unit, about) {#name, "", about, unit, DOUBLE, 1, {usual}, {least}, {most}},
static const ParameterInfo parameters[] = {PARAMETERS(AS_INFO)};

static const ModelInfo info = {
    {1, 1, 0, 0}, INVERTER_NAME, INVERTER_VERSION, "", "", "", "", "", "", "", "", SAMPLE_TIME_S, EMT,
    COUNT(inputs), inputs, COUNT(outputs), outputs, COUNT(parameters), parameters,
    0, 0, sizeof(State) / sizeof(double),
};

EXPORT const ModelInfo *Model_GetInfo(void) { return &info; }

EXPORT int32_t Model_CheckParameters(Instance *instance) {
    const Parameters *p = instance->parameters;
    if (p->Xv >= p->Xf / 2) return OK;
    instance->error = "Xv must be at least half of Xf";
    return ERROR;
}

EXPORT int32_t Model_Initialize(Instance *instance) {
    *(State *)instance->double_states = (State){0};
    return OK;
}

EXPORT int32_t Model_Outputs(Instance *instance) {
    inverter_step((State *)instance->double_states, instance->parameters, instance->inputs, instance->outputs);
    return OK;
}

EXPORT int32_t Model_Terminate(Instance *instance) {
    (void)instance;
    return OK;
}
