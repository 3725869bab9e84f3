/* An inner voltage with inertia and droop drives a virtual R-L branch. The current loop makes the filter
 * carry that branch's current, scaled down to the limit.
 *
 *     2H d(speed)/dt = share(V) Pset - P - (w - 1) / Droop        w = 1 + speed + Tdamp d(speed)/dt
 *     d(emf)/dt = Kv (Vset - Vdroop Q - V)
 *     (Xv / w0) d(iv)/dt = emf - v - (Rv + j Xv) iv               i = iv min(1, Imax / peak of |iv|)
 *
 * Three things let it ride through. P is the power that iv would carry with no limit, so it still grows with
 * the angle in the limit. `share` takes the order back in a dip. And the inner voltage is held in a dip.
 */
#include "inverter.h"

#include <math.h>

#define PI 3.14159265358979323846
#define ROOT_3 1.73205080756887729353
#define PEAK_PER_LINE_RMS 0.81649658092772603273

/* One sample of computation, and half a sample of holding. */
#define DELAY_S (1.5 * SAMPLE_TIME_S)
#define FILTER_S 0.01
#define RELEASE_S 0.02
#define DIP_BELOW 0.9
#define ORDER_SPAN 0.4
#define HOLD_SPAN 0.08
#define LARGEST_ERROR 0.04
#define LEAST_EMF 0.8
#define MOST_EMF 1.2
/* So much of the terminal voltage is fed forward at once, and the rest through the filter. */
#define FEED_FORWARD 0.5

static double clip(double value, double least, double most) {
    return value < least ? least : value > most ? most : value;
}

static Vector times(Vector a, Vector b) { return (Vector){a.d * b.d - a.q * b.q, a.d * b.q + a.q * b.d}; }
static Vector scaled(Vector a, double k) { return (Vector){k * a.d, k * a.q}; }
static Vector plus(Vector a, Vector b) { return (Vector){a.d + b.d, a.q + b.q}; }
static Vector minus(Vector a, Vector b) { return (Vector){a.d - b.d, a.q - b.q}; }
static Vector conjugate(Vector a) { return (Vector){a.d, -a.q}; }
static Vector unit_at(double angle) { return (Vector){cos(angle), sin(angle)}; }
static double size(Vector a) { return sqrt(a.d * a.d + a.q * a.q); }

static Vector from_phases(const double abc[3], double base) {
    return (Vector){(2 * abc[0] - abc[1] - abc[2]) / (3 * base), (abc[1] - abc[2]) / (ROOT_3 * base)};
}

static void to_phases(Vector a, double base, double abc[3]) {
    abc[0] = base * a.d;
    abc[1] = base * (ROOT_3 * a.q - a.d) / 2;
    abc[2] = -abc[0] - abc[1];
}

/* 1 above the dip, falling to 0 over the span. */
static double share(double v, double span) { return clip(1 - (DIP_BELOW - v) / span, 0, 1); }

/* While it is stopped it follows the terminals, so that it starts with no current. */
static void follow(State *x, Vector terminal) {
    double v = size(terminal);
    *x = (State){.turn = v > 0 ? scaled(terminal, 1 / v) : (Vector){1, 0}, .voltage = {v, 0}, .emf = v, .overload = 1};
}

/* Returns w. The droop acts on w, which the lead makes depend on the droop: that is solved here. */
static double swing(State *x, const Parameters *p, double surplus) {
    double lead = p->Tdamp / (2 * p->H);
    double droop_power = (x->speed + lead * surplus) / (p->Droop + lead);
    double slope = (surplus - droop_power) / (2 * p->H);
    x->speed += SAMPLE_TIME_S * slope;
    return 1 + x->speed + p->Tdamp * slope;
}

static void regulate_voltage(State *x, const Parameters *p, double v, double v_set) {
    double error = clip(v_set - p->Vdroop * x->q - v, -LARGEST_ERROR, LARGEST_ERROR);
    /* In the limit it may still move the way that lowers the reactive current. */
    if (x->overload > 1.01 && error * x->q > 0) return;
    x->emf = clip(x->emf + SAMPLE_TIME_S * p->Kv * error * share(v, HOLD_SPAN), LEAST_EMF, MOST_EMF);
}

/* Steps the virtual branch, and returns its current within the limit. */
static Vector limited_current(State *x, const Parameters *p, Vector v, double step_rad) {
    Vector across = minus((Vector){x->emf, 0}, plus(v, times((Vector){p->Rv, p->Xv}, x->virtual_current)));
    /* The trapezoidal rule, which keeps the branch's own mode damped as it should be. */
    Vector inertia = {p->Xv / step_rad + p->Rv / 2, p->Xv / 2};
    Vector change = scaled(times(across, conjugate(inertia)), 1 / (inertia.d * inertia.d + inertia.q * inertia.q));
    x->virtual_current = plus(x->virtual_current, change);
    /* The peak outlasts the ripple of an unbalanced fault, so that the current stays sinusoidal. */
    double overload = clip(size(x->virtual_current) / p->Imax, 1, INFINITY);
    x->overload = clip(x->overload + (overload - x->overload) * (SAMPLE_TIME_S / RELEASE_S), overload, INFINITY);
    return scaled(x->virtual_current, 1 / x->overload);
}

void inverter_step(State *x, const Parameters *p, const Inputs *in, Outputs *out) {
    double peak_kv = PEAK_PER_LINE_RMS * p->Vbase, peak_ka = p->Sbase / (1.5 * peak_kv);
    double step_rad = 2 * PI * p->Fbase * SAMPLE_TIME_S;
    Vector terminal = from_phases(in->V, peak_kv);
    if (!in->Enable || x->overload < 1) follow(x, terminal);

    Vector v = times(terminal, conjugate(x->turn));
    Vector i = times(from_phases(in->I, peak_ka), conjugate(x->turn));
    Vector power = times(v, conjugate(i));
    /* Filtered as a vector, which leaves the positive sequence. */
    x->voltage = plus(x->voltage, scaled(minus(v, x->voltage), SAMPLE_TIME_S / FILTER_S));
    x->q += (power.q - x->q) * (SAMPLE_TIME_S / FILTER_S);
    double v_size = size(x->voltage);

    Vector last = x->reference;
    x->reference = limited_current(x, p, v, step_rad);
    double unlimited_p = power.d + times(v, conjugate(minus(x->virtual_current, x->reference))).d;
    double w = swing(x, p, share(v_size, ORDER_SPAN) * in->Pset / p->Sbase - unlimited_p);
    regulate_voltage(x, p, v_size, in->Vset);

    Vector fed = plus(scaled(v, FEED_FORWARD), scaled(x->voltage, 1 - FEED_FORWARD));
    Vector across_filter = plus(times((Vector){p->Rf, w * p->Xf}, x->reference),
                                scaled(minus(x->reference, last), p->Xf / step_rad));
    Vector bridge = plus(plus(fed, across_filter), scaled(minus(last, i), p->Kc));
    to_phases(times(times(bridge, x->turn), unit_at(w * step_rad * (DELAY_S / SAMPLE_TIME_S))), peak_kv, out->E);
    out->Freq = w * p->Fbase;
    out->Limited = x->overload > 1.01;

    x->turn = times(x->turn, unit_at(w * step_rad));
    x->turn = scaled(x->turn, 1 / size(x->turn));
}
