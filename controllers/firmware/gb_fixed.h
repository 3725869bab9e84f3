/* Fixed-point arithmetic. Qn has n fraction bits. An angle is a uint32_t of 2^32 to the turn.
 * Nothing depends on the width of char or int, and no negative value is shifted left. */
#ifndef GB_FIXED_H
#define GB_FIXED_H

#include <stdint.h>

#define GB_BIT(n) ((int32_t)1 << (n))
#define GB_ONE GB_BIT(30) /* Q30 */

/* C99 leaves the right shift of a negative value to the compiler. This fails unless it keeps the sign. */
typedef char gb_shift_keeps_sign[(INT32_C(-3) >> 1) == -2 && (INT64_C(-3) >> 1) == -2 ? 1 : -1];

/* Qa times Qb gives Q(a + b - 32), rounded. It cannot overflow. */
static inline int32_t gb_mul(int32_t a, int32_t b) {
    return (int32_t)(((int64_t)a * b + INT64_C(0x80000000)) >> 32);
}

static inline int32_t gb_clamp(int32_t value, int32_t low, int32_t high) {
    value = value < high ? value : high;
    return value > low ? value : low;
}

/* Saturates to -2^n .. 2^n - 1, which is one instruction on a Cortex-M4. */
#define GB_SATURATE(value, n) gb_clamp(value, -GB_BIT(n), GB_BIT(n) - 1)

static inline int32_t gb_abs(int32_t value) { return value < 0 ? -value : value; }

static inline int32_t gb_signed(uint32_t word) {
    return word & UINT32_C(0x80000000) ? -(int32_t)~word - 1 : (int32_t)word;
}

/* Q30, within 7e-7: a polynomial of degree 7 on the angle folded to a quarter turn each way. */
static inline int32_t gb_sine(uint32_t angle) {
    uint32_t folded = angle + UINT32_C(0x40000000);
    int32_t x_q31 = ((int32_t)(folded & UINT32_C(0x80000000) ? ~folded : folded) - GB_ONE) * 2;
    int32_t square_q30 = gb_mul(x_q31, x_q31);
    int32_t sum = INT32_C(341167914) + gb_mul(square_q30, INT32_C(-74442005)); /* Q32 */
    sum = INT32_C(-693522167) + gb_mul(square_q30, sum);                       /* Q30 */
    sum = INT32_C(421656001) + gb_mul(square_q30, sum);                        /* Q28 */
    return gb_mul(x_q31, sum) * 8;
}

static inline int32_t gb_cosine(uint32_t angle) { return gb_sine(angle + UINT32_C(0x40000000)); }

#endif
