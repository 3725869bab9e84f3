/* The controller as an FMU for co-simulation: FMI 2, or FMI 3 with -DFMI=3.
 *
 * A value reference counts doubles from the start of `Variables`. In FMI 3, V, I and E are arrays.
 * An FMU has to export every function of the standard. Those that stepping does not need answer with an error.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "inverter.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum { OK = 0, ERROR = 3 };

typedef struct { Inputs in; Outputs out; Parameters p; } Variables;
typedef struct { Variables variables; State state; } Component;

#define AS_DEFAULT(name, usual, ...) usual,
#define REFERENCE(member) (offsetof(Variables, member) / sizeof(double))

static Component *create(void) {
    Component *c = calloc(1, sizeof *c);
    if (c) c->variables.p = (Parameters){PARAMETERS(AS_DEFAULT)};
    return c;
}

static size_t width(uint32_t reference) {
    bool is_phases = reference == REFERENCE(in.V) || reference == REFERENCE(in.I) || reference == REFERENCE(out.E);
    return FMI == 3 && is_phases ? 3 : 1;
}

static int transfer(Component *c, const uint32_t *references, size_t count, double *values, bool is_set) {
    for (size_t k = 0; k < count; k++) {
        if (references[k] >= sizeof(Variables) / sizeof(double)) return ERROR;
        double *own = (double *)&c->variables + references[k];
        for (size_t n = width(references[k]); n--; own++, values++) {
            if (is_set) *own = *values;
            else *values = *own;
        }
    }
    return OK;
}

static int step(Component *c, double step_s) {
    if (step_s < 0.999 * SAMPLE_TIME_S || step_s > 1.001 * SAMPLE_TIME_S) return ERROR;
    inverter_step(&c->state, &c->variables.p, &c->variables.in, &c->variables.out);
    return OK;
}

#define NOTHING_TO_DO(name) EXPORT int name(void) { return OK; }

#if FMI == 2
EXPORT void *fmi2Instantiate(void) { return create(); }
EXPORT void fmi2FreeInstance(Component *c) { free(c); }
EXPORT int fmi2SetReal(Component *c, const uint32_t *r, size_t n, double *v) { return transfer(c, r, n, v, true); }
EXPORT int fmi2GetReal(Component *c, const uint32_t *r, size_t n, double *v) { return transfer(c, r, n, v, false); }
EXPORT int fmi2DoStep(Component *c, double time_s, double step_s) { return (void)time_s, step(c, step_s); }
NOTHING_TO_DO(fmi2SetupExperiment)
NOTHING_TO_DO(fmi2EnterInitializationMode)
NOTHING_TO_DO(fmi2ExitInitializationMode)
NOTHING_TO_DO(fmi2Terminate)
EXPORT const char *fmi2GetVersion(void) { return "2.0"; }
EXPORT const char *fmi2GetTypesPlatform(void) { return "default"; }
#define NO(name) EXPORT int fmi2##name(void) { return ERROR; }
NO(CancelStep) NO(DeSerializeFMUstate) NO(FreeFMUstate) NO(GetBoolean) NO(GetBooleanStatus)
NO(GetDirectionalDerivative) NO(GetFMUstate) NO(GetInteger) NO(GetIntegerStatus) NO(GetRealOutputDerivatives)
NO(GetRealStatus) NO(GetStatus) NO(GetString) NO(GetStringStatus) NO(Reset) NO(SerializeFMUstate)
NO(SerializedFMUstateSize) NO(SetBoolean) NO(SetDebugLogging) NO(SetFMUstate) NO(SetInteger)
NO(SetRealInputDerivatives) NO(SetString)
#else
EXPORT void *fmi3InstantiateCoSimulation(void) { return create(); }
EXPORT void fmi3FreeInstance(Component *c) { free(c); }
EXPORT int fmi3SetFloat64(Component *c, const uint32_t *r, size_t n, double *v) { return transfer(c, r, n, v, true); }
EXPORT int fmi3GetFloat64(Component *c, const uint32_t *r, size_t n, double *v) { return transfer(c, r, n, v, false); }
EXPORT int fmi3DoStep(Component *c, double time_s, double step_s, bool never_rewinds, bool *has_event, bool *stops,
                      bool *is_early, double *reached_s) {
    (void)never_rewinds;
    *has_event = *stops = *is_early = false;
    *reached_s = time_s + step_s;
    return step(c, step_s);
}
NOTHING_TO_DO(fmi3EnterInitializationMode)
NOTHING_TO_DO(fmi3ExitInitializationMode)
NOTHING_TO_DO(fmi3Terminate)
EXPORT const char *fmi3GetVersion(void) { return "3.0"; }
EXPORT void *fmi3InstantiateModelExchange(void) { return NULL; }
EXPORT void *fmi3InstantiateScheduledExecution(void) { return NULL; }
#define NO(name) EXPORT int fmi3##name(void) { return ERROR; }
NO(ActivateModelPartition) NO(CompletedIntegratorStep) NO(DeserializeFMUState) NO(EnterConfigurationMode)
NO(EnterContinuousTimeMode) NO(EnterEventMode) NO(EnterStepMode) NO(EvaluateDiscreteStates)
NO(ExitConfigurationMode) NO(FreeFMUState) NO(GetAdjointDerivative) NO(GetBinary) NO(GetBoolean) NO(GetClock)
NO(GetContinuousStateDerivatives) NO(GetContinuousStates) NO(GetDirectionalDerivative) NO(GetEventIndicators)
NO(GetFMUState) NO(GetFloat32) NO(GetInt16) NO(GetInt32) NO(GetInt64) NO(GetInt8) NO(GetIntervalDecimal)
NO(GetIntervalFraction) NO(GetNominalsOfContinuousStates) NO(GetNumberOfContinuousStates)
NO(GetNumberOfEventIndicators) NO(GetNumberOfVariableDependencies) NO(GetOutputDerivatives)
NO(GetShiftDecimal) NO(GetShiftFraction) NO(GetString) NO(GetUInt16) NO(GetUInt32) NO(GetUInt64) NO(GetUInt8)
NO(GetVariableDependencies) NO(Reset) NO(SerializeFMUState) NO(SerializedFMUStateSize) NO(SetBinary)
NO(SetBoolean) NO(SetClock) NO(SetContinuousStates) NO(SetDebugLogging) NO(SetFMUState) NO(SetFloat32)
NO(SetInt16) NO(SetInt32) NO(SetInt64) NO(SetInt8) NO(SetIntervalDecimal) NO(SetIntervalFraction)
NO(SetShiftDecimal) NO(SetShiftFraction) NO(SetString) NO(SetTime) NO(SetUInt16) NO(SetUInt32) NO(SetUInt64)
NO(SetUInt8) NO(UpdateDiscreteStates)
#endif
