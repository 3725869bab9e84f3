/* A grid-forming controller for a battery inverter. It knows nothing of any simulation tool. */
#ifndef INVERTER_H
#define INVERTER_H

#define INVERTER_NAME "Example grid-forming inverter"
#define INVERTER_VERSION "1.0"
#ifndef SAMPLE_TIME_S
#define SAMPLE_TIME_S 100e-6
#endif

/* name, default, least, most, unit, description. The wrappers and build.py read this one list. */
#define PARAMETERS(X) \
    X(Sbase, 2.0, 0.001, 1000.0, "MVA", "Rated power") \
    X(Vbase, 0.69, 0.1, 50.0, "kV", "Rated voltage, line to line") \
    X(Fbase, 60.0, 40.0, 70.0, "Hz", "Rated frequency") \
    X(Xf, 0.15, 0.01, 1.0, "pu", "Reactance from the bridge to the terminals") \
    X(Rf, 0.01, 0.0, 1.0, "pu", "Resistance from the bridge to the terminals") \
    X(H, 3.0, 0.1, 20.0, "s", "Inertia constant") \
    X(Droop, 0.05, 0.005, 1.0, "pu", "Change of frequency for 1 pu of power") \
    X(Tdamp, 0.12, 0.0, 1.0, "s", "Lead that damps the swing") \
    X(Vdroop, 0.05, 0.0, 1.0, "pu", "Change of voltage for 1 pu of reactive power") \
    X(Kv, 8.0, 0.0, 100.0, "1/s", "Gain of the voltage loop") \
    X(Xv, 0.25, 0.02, 5.0, "pu", "Virtual reactance") \
    X(Rv, 0.06, 0.0, 2.0, "pu", "Virtual resistance") \
    X(Kc, 0.6, 0.0, 5.0, "pu", "Gain of the current loop") \
    X(Imax, 1.5, 0.5, 3.0, "pu", "Current limit")

#define AS_MEMBER(name, ...) double name;
typedef struct { PARAMETERS(AS_MEMBER) } Parameters;

typedef struct {
    double V[3];  /* terminal voltages, kV */
    double I[3];  /* currents out of the inverter, kA */
    double Enable;
    double Pset;  /* MW */
    double Vset;  /* pu */
} Inputs;

typedef struct {
    double E[3];  /* bridge voltages, kV */
    double Freq;  /* Hz */
    double Limited;  /* 1 while the current is at its limit */
} Outputs;

typedef struct { double d, q; } Vector;

/* Per unit. Vectors are in the frame that turns with the inner voltage, except `turn`, which is that frame. */
typedef struct {
    Vector turn, voltage, virtual_current, reference;
    double speed, emf, q, overload;
} State;

void inverter_step(State *x, const Parameters *p, const Inputs *in, Outputs *out);

#endif
