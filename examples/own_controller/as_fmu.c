/* The controller as an FMU for co-simulation: FMI 2, or FMI 3 with -DFMI=3.
 *
 * A value reference counts doubles from the start of `Variables`. In FMI 3, V, I and E are arrays.
 * It has the functions that stepping needs. The optional features, such as saving a state, are left out.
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
#endif
