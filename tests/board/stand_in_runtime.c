/* For tests only: the few calls that RKNNLite makes on librknnrt.so.
 * Each context is a connection to stand_in_npu.py, which computes the outputs and picks the faults.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <fcntl.h>

enum { MOST_INPUTS = 4, RANK = 3 };
enum { QUERY_COUNTS = 0, QUERY_INPUT = 1, QUERY_OUTPUT = 2, QUERY_VERSION = 5 };
enum { FLOAT32 = 0, FLOAT16 = 1, LAYOUT_UNDEFINED = 3 };
enum { ANSWER, FAIL, HANG, CRASH, LEAK, KEEP_LAST_OUTPUT };

typedef struct {
    uint32_t index, rank, shape[16];
    char name[256];
    uint32_t count, bytes, layout, type, quantisation;
    int8_t fraction_bits;
    int32_t zero;
    float step;
    uint32_t width_stride, strided_bytes;
} Attributes;

typedef struct { uint32_t index; void *data; uint32_t bytes; uint8_t raw; uint32_t type, layout; } Input;
typedef struct { uint8_t as_float, allocated; uint32_t index; void *data; uint32_t bytes; } Output;

typedef struct {
    int link;
    uint32_t cores;
    struct { uint32_t inputs, shapes[MOST_INPUTS + 1][RANK]; } graph; /* the output's comes last */
    float *tensors[MOST_INPUTS + 1];
} Context;

static uint32_t count_of(const Context *context, uint32_t tensor) {
    const uint32_t *shape = context->graph.shapes[tensor];
    return shape[0] * shape[1] * shape[2];
}

static int put(int link, const void *data, size_t bytes) {
    return send(link, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

static int get(int link, void *data, size_t bytes) {
    return recv(link, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

int rknn_init(Context **made, void *model, uint32_t bytes, uint32_t flags, void *extension) {
    /* Like the real one, it needs its device, so a sandbox that hides the device fails here. */
    int device = open("/dev/dri/renderD129", O_RDWR);
    if (device < 0) return -3;
    close(device);
    const char *path = getenv("STAND_IN_NPU");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path ? path : "/run/stand-in-npu.sock", sizeof address.sun_path - 1);
    Context *context = calloc(1, sizeof *context);
    int link = context->link = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(link, (struct sockaddr *)&address, sizeof address) || !put(link, &bytes, 4) ||
        !put(link, model, bytes) || !get(link, &context->graph, sizeof context->graph)) {
        close(link);
        free(context);
        return -6;
    }
    for (uint32_t tensor = 0; tensor <= context->graph.inputs; tensor++)
        context->tensors[tensor] = calloc(count_of(context, tensor), sizeof(float));
    *made = context;
    return 0;
}

int rknn_destroy(Context *context) {
    if (!context) return -7;
    close(context->link);
    for (uint32_t tensor = 0; tensor <= context->graph.inputs; tensor++) free(context->tensors[tensor]);
    free(context);
    return 0;
}

int rknn_query(Context *context, uint32_t what, void *answer, uint32_t bytes) {
    if (what == QUERY_COUNTS) {
        memcpy(answer, (uint32_t[]){context->graph.inputs, 1}, 8);
    } else if (what == QUERY_VERSION) {
        strcpy(answer, "2.5.0 (stand-in@2026-01-01T00:00:00)");
        strcpy((char *)answer + 256, "0.9.8");
    } else if (what == QUERY_INPUT || what == QUERY_OUTPUT) {
        Attributes *attributes = answer;
        uint32_t tensor = what == QUERY_INPUT ? attributes->index : context->graph.inputs;
        attributes->rank = RANK;
        memcpy(attributes->shape, context->graph.shapes[tensor], sizeof(uint32_t[RANK]));
        attributes->count = count_of(context, tensor);
        attributes->bytes = attributes->strided_bytes = 2 * attributes->count;
        attributes->layout = LAYOUT_UNDEFINED;
        attributes->type = FLOAT16;
        attributes->step = 1;
    } else {
        return -6;
    }
    return 0;
}

int rknn_set_core_mask(Context *context, uint32_t cores) {
    context->cores = cores;
    return 0;
}

int rknn_inputs_set(Context *context, uint32_t count, const Input *inputs) {
    if (count != context->graph.inputs) return -8;
    for (const Input *input = inputs; input < inputs + count; input++) {
        if (input->type != FLOAT32 || input->bytes != 4 * count_of(context, input->index)) return -8;
        memcpy(context->tensors[input->index], input->data, input->bytes);
    }
    return 0;
}

int rknn_run(Context *context, void *extension) {
    uint32_t inputs = context->graph.inputs, action = FAIL;
    put(context->link, &context->cores, 4);
    for (uint32_t tensor = 0; tensor < inputs; tensor++)
        put(context->link, context->tensors[tensor], 4 * count_of(context, tensor));
    if (!get(context->link, &action, 4) || action == FAIL) return -1;
    if (action == KEEP_LAST_OUTPUT) return 0;
    if (action == CRASH) abort();
    while (action == HANG) pause();
    if (action == LEAK) {
        static char *volatile lost;
        lost = malloc(32 << 20);
        memset(lost, 1, 32 << 20);
    }
    return get(context->link, context->tensors[inputs], 4 * count_of(context, inputs)) ? 0 : -1;
}

int rknn_outputs_get(Context *context, uint32_t count, Output *output, void *extension) {
    uint32_t last = context->graph.inputs, bytes = 4 * count_of(context, last);
    if (count != 1 || !output->as_float) return -9;
    if (!output->allocated) {
        output->data = malloc(bytes);
        output->bytes = bytes;
    }
    memcpy(output->data, context->tensors[last], bytes);
    return 0;
}

int rknn_outputs_release(Context *context, uint32_t count, Output *output) {
    if (!output->allocated) free(output->data);
    return 0;
}

int rknn_set_input_shapes(Context *context, uint32_t count, void *attributes) { return -1; }

/* `edge-judge doctor` finds the real library's version by the same words. */
const char version_text[] = "librknnrt version: 2.5.0 (stand-in@2026-01-01T00:00:00)";
