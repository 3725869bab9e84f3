/* The layout of an IEEE/CIGRE real-code library, as far as this example needs it. */
#ifndef CIGRE_H
#define CIGRE_H

#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum { OK, MESSAGE, ERROR };
enum { EMT = 1, RMS };
enum { CHAR = 1, INT8, UINT8, INT16, UINT16, INT32, UINT32, FLOAT, DOUBLE, TEXT };

typedef struct {
    const char *name, *description, *unit;
    int32_t type, width;
} SignalInfo;

typedef union { double real; float single; int32_t whole; const char *text; } Number;

typedef struct {
    const char *name, *group, *description, *unit;
    int32_t type, is_fixed;
    Number usual, least, most;
} ParameterInfo;

typedef struct {
    uint8_t interface_version[4];
    const char *name, *version, *description, *general, *created, *creator;
    const char *modified, *modified_by, *modified_comment, *history;
    double sample_time_s;
    uint8_t mode;
    int32_t input_count;
    const SignalInfo *inputs;
    int32_t output_count;
    const SignalInfo *outputs;
    int32_t parameter_count;
    const ParameterInfo *parameters;
    int32_t int_states, float_states, double_states;
} ModelInfo;

typedef struct {
    void *inputs, *outputs, *parameters;
    double time_s;
    uint8_t mode;
    const char *error, *message;
    int32_t *int_states;
    float *float_states;
    double *double_states;
} Instance;

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#endif
