// FMI 2.0 co-simulation around an exported model. The lines above give its names and sizes.
//
// The model samples its inputs once every STEP, and advances whenever time reaches the next of
// those instants. So a communication step may have any length.

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The standard's headers are the importer's to supply. Without them, this file builds alone.
#if defined __has_include && !defined FMU_ALONE
#if !__has_include("fmi2Functions.h")
#define FMU_ALONE
#endif
#endif

#ifndef FMU_ALONE
#include "fmi2Functions.h"
#define API
#else
#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API __attribute__((visibility("default")))
#endif
typedef void *fmi2Component, *fmi2FMUstate;
typedef unsigned int fmi2ValueReference;
typedef enum { fmi2OK = 0, fmi2Discard = 2, fmi2Error = 3 } fmi2Status;
typedef enum { fmi2CoSimulation = 1 } fmi2Type;
typedef enum { fmi2LastSuccessfulTime = 2, fmi2Terminated = 3 } fmi2StatusKind;
typedef struct {
    void (*logger)(void *, const char *, fmi2Status, const char *, const char *, ...);
    void *(*allocateMemory)(size_t, size_t);
    void (*freeMemory)(void *);
    void (*stepFinished)(void *, fmi2Status);
    void *componentEnvironment;
} fmi2CallbackFunctions;
#endif

// All that changes, so a copy of it is a saved state. The inputs have a spare entry, since a model
// may have none.
typedef struct {
    double x[STATES], u[INPUTS + 1];
    double sampled[INPUTS + 1]; // the inputs at the last sample's instant
    double time, phase; // the phase is the time since that instant
    int has_sampled, running;
} State;

typedef struct {
    State state;
    fmi2CallbackFunctions callbacks;
    char name[]; // the instance's
} Instance;

static fmi2Status report(const fmi2CallbackFunctions *callbacks, const char *name, const char *text)
{
    if (callbacks->logger)
        callbacks->logger(callbacks->componentEnvironment, name, fmi2Error, "logStatusError", text);
    return fmi2Error;
}

static fmi2Status refuse(fmi2Component c, const char *text)
{
    return report(&((Instance *)c)->callbacks, ((Instance *)c)->name, text);
}

static State *state_of(fmi2Component c)
{
    return &((Instance *)c)->state;
}

API const char *fmi2GetTypesPlatform(void)
{
    return "default";
}

API const char *fmi2GetVersion(void)
{
    return "2.0";
}

API fmi2Status fmi2Reset(fmi2Component c)
{
    const State fresh = {.u = {START_INPUTS}};
    *state_of(c) = fresh;
    INIT(state_of(c)->x);
    return fmi2OK;
}

API fmi2Component fmi2Instantiate(const char *name, fmi2Type type, const char *guid,
                                  const char *resources, const fmi2CallbackFunctions *callbacks,
                                  int visible, int logging)
{
    (void)resources, (void)visible, (void)logging;
    if (!name || !guid || !callbacks) return NULL;
    if (type != fmi2CoSimulation || strcmp(guid, GUID)) {
        report(callbacks, name, "This is a co-simulation FMU, and its GUID is " GUID ".");
        return NULL;
    }
    Instance *instance = calloc(1, sizeof(Instance) + strlen(name) + 1);
    if (!instance) return NULL;
    memcpy(&instance->callbacks, callbacks, sizeof *callbacks);
    memcpy(instance->name, name, strlen(name));
    fmi2Reset(instance);
    return instance;
}

API void fmi2FreeInstance(fmi2Component c)
{
    free(c);
}

API fmi2Status fmi2SetDebugLogging(fmi2Component c, int on, size_t count, const char *const kinds[])
{
    (void)c, (void)on, (void)count, (void)kinds; // only errors are logged, and always
    return fmi2OK;
}

API fmi2Status fmi2SetupExperiment(fmi2Component c, int has_tolerance, double tolerance,
                                   double start, int has_stop, double stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    state_of(c)->time = start;
    return fmi2OK;
}

API fmi2Status fmi2EnterInitializationMode(fmi2Component c)
{
    return state_of(c)->running ? refuse(c, "Reset the FMU before it starts again.") : fmi2OK;
}

API fmi2Status fmi2ExitInitializationMode(fmi2Component c)
{
    state_of(c)->running = 1;
    return fmi2OK;
}

API fmi2Status fmi2Terminate(fmi2Component c)
{
    state_of(c)->running = 0;
    return fmi2OK;
}

// The value references count the inputs, and then the outputs.
API fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
                           double values[])
{
    State now = *state_of(c);
    double all[INPUTS + OUTPUTS];
    memcpy(all, now.u, INPUTS * sizeof(double));
    ADVANCE(now.x, now.u, all + INPUTS);
    for (size_t i = 0; i < count; ++i) {
        if (references[i] >= INPUTS + OUTPUTS) return refuse(c, "There is no such variable.");
        values[i] = all[references[i]];
    }
    return fmi2OK;
}

API fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
                           const double values[])
{
    for (size_t i = 0; i < count; ++i) {
        if (references[i] + 1.0 > INPUTS) return refuse(c, "Only inputs can be set.");
        state_of(c)->u[references[i]] = values[i];
    }
    return fmi2OK;
}

API fmi2Status fmi2DoStep(fmi2Component c, double time, double length, int no_return)
{
    State *s = state_of(c);
    (void)no_return;
    if (!s->running) return refuse(c, "A step must come after initialization.");
    if (!(length >= 0 && isfinite(time + length)))
        return refuse(c, "A step must be finite, and go forward.");
    s->time = time + length;
    if (!(STEP > 0) || length == 0) return fmi2OK; // a table model has no state
    // Importers round their times, and step at the nominal rate of a logger whose clock was a
    // little off. So an instant near the end of this step moves there, and no error adds up. Near
    // is a hundredth of the shorter step, or a thousandth of the longer one.
    const double shorter = fmin(length, STEP), longer = fmax(length, STEP);
    const double slack = fmin(fmax(0.01 * shorter, 0.001 * longer), 0.5 * shorter);
    for (s->phase += length; s->phase > slack; s->phase -= STEP) {
        double y[OUTPUTS];
        if (!s->has_sampled) memcpy(s->sampled, s->u, sizeof s->u);
        s->has_sampled = s->phase < STEP - slack;
        if (s->has_sampled) return fmi2OK;
        ADVANCE(s->x, s->sampled, y);
        for (int i = 0; i < OUTPUTS; ++i)
            if (!isfinite(y[i])) return refuse(c, "The run diverged.");
    }
    s->phase = 0;
    return fmi2OK;
}

API fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *saved)
{
    if (!*saved && !(*saved = malloc(sizeof(State)))) return refuse(c, "Out of memory.");
    memcpy(*saved, state_of(c), sizeof(State));
    return fmi2OK;
}

API fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate saved)
{
    if (!saved) return refuse(c, "No state was given.");
    memcpy(state_of(c), saved, sizeof(State));
    return fmi2OK;
}

API fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *saved)
{
    (void)c;
    if (saved) free(*saved), *saved = NULL;
    return fmi2OK;
}

// A serialized state starts with the GUID, so that no other model takes it for its own.
API fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate saved, size_t *size)
{
    (void)c, (void)saved;
    *size = sizeof GUID + sizeof(State);
    return fmi2OK;
}

API fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate saved, char bytes[], size_t size)
{
    if (!saved || size < sizeof GUID + sizeof(State)) return refuse(c, "No state, or no room.");
    memcpy(bytes, GUID, sizeof GUID);
    memcpy(bytes + sizeof GUID, saved, sizeof(State));
    return fmi2OK;
}

API fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const char bytes[], size_t size,
                                       fmi2FMUstate *saved)
{
    if (size < sizeof GUID + sizeof(State) || memcmp(bytes, GUID, sizeof GUID))
        return refuse(c, "These bytes are no state of this model.");
    if (!(*saved = malloc(sizeof(State)))) return refuse(c, "Out of memory.");
    memcpy(*saved, bytes + sizeof GUID, sizeof(State));
    return fmi2OK;
}

API fmi2Status fmi2GetRealStatus(fmi2Component c, fmi2StatusKind kind, double *value)
{
    if (kind != fmi2LastSuccessfulTime) return fmi2Discard;
    *value = state_of(c)->time;
    return fmi2OK;
}

API fmi2Status fmi2GetBooleanStatus(fmi2Component c, fmi2StatusKind kind, int *value)
{
    (void)c;
    if (kind != fmi2Terminated) return fmi2Discard;
    *value = 0;
    return fmi2OK;
}

// The standard wants every function present, also those that this FMU has no use for.

#define NO_STATUS(function, type)                                               \
    API fmi2Status function(fmi2Component c, fmi2StatusKind kind, type *value)  \
    {                                                                           \
        (void)c, (void)kind, (void)value;                                       \
        return fmi2Discard;                                                     \
    }
NO_STATUS(fmi2GetStatus, fmi2Status)
NO_STATUS(fmi2GetIntegerStatus, int)
NO_STATUS(fmi2GetStringStatus, const char *)

#define NO_VARIABLES(function, type)                                                              \
    API fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t count, \
                            type values[])                                                        \
    {                                                                                             \
        (void)references, (void)values;                                                           \
        return count ? refuse(c, "Every variable is a Real.") : fmi2OK;                           \
    }
NO_VARIABLES(fmi2GetInteger, int)
NO_VARIABLES(fmi2GetBoolean, int)
NO_VARIABLES(fmi2GetString, const char *)
NO_VARIABLES(fmi2SetInteger, const int)
NO_VARIABLES(fmi2SetBoolean, const int)
NO_VARIABLES(fmi2SetString, const char *const)

#define NO_DERIVATIVES(function, type)                                                            \
    API fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t count, \
                            const int orders[], type values[])                                    \
    {                                                                                             \
        (void)references, (void)orders, (void)values;                                             \
        return count ? refuse(c, "This FMU has no derivatives by time.") : fmi2OK;                \
    }
NO_DERIVATIVES(fmi2SetRealInputDerivatives, const double)
NO_DERIVATIVES(fmi2GetRealOutputDerivatives, double)

API fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[],
                                            size_t rows, const fmi2ValueReference knowns[],
                                            size_t columns, const double seed[], double out[])
{
    (void)unknowns, (void)rows, (void)knowns, (void)columns, (void)seed, (void)out;
    return refuse(c, "This FMU has no directional derivatives.");
}

API fmi2Status fmi2CancelStep(fmi2Component c)
{
    return refuse(c, "No step is ever pending.");
}
