// A ggml back end with simulated GPUs. They compute on the CPU and enforce a memory limit, so that
// llama.cpp's real offload runs on any machine.
//
// Environment variables configure it. Sizes are in bytes.
//   GPU_MEMORY   each device's total memory, separated by commas
//   GPU_TAKEN    memory that is reported as free, but cannot be allocated
//   GPU_SCRATCH  memory that the first graph computation allocates, like CUDA's pools
//   GPU_SPILLS   if set, allocations beyond the limit succeed, as on Windows
//   GPU_FAILS    if set, every computation fails and reports that only in the log, as on Metal
//   GPU_USAGE    a file to which each computation appends the line "<device name> <used bytes>"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-backend-impl.h"
#include "ggml-cpu.h"

void ggml_log_internal(enum ggml_log_level level, const char *format, ...);

#define BACKEND_NAME "Simulated"
#define DEVICE_DESCRIPTION "Simulated GPU"
#define MAX_GPUS 4
#define MIN_OFFLOAD_BATCH_TOKENS 32
#define BUFFER_ALIGNMENT_BYTES 64

typedef struct {
    char name[16];
    size_t total_bytes;
    size_t used_bytes;
    bool has_scratch;
    struct ggml_backend_device device;
    struct ggml_backend_buffer_type buffer_type;
} SimulatedGpu;

static SimulatedGpu gpus[MAX_GPUS];
static size_t gpu_count;
static bool has_compute_failed;
static void (*free_host_buffer)(ggml_backend_buffer_t);

// Return the integer value of an environment variable, or 0 if it is not set.
static size_t get_env_bytes(const char *variable_name) {
    const char *value = getenv(variable_name);
    return value ? atoll(value) : 0;
}

// Add `size` bytes to the GPU's usage. Return false, and add nothing, if they do not fit.
static bool try_reserve_bytes(SimulatedGpu *gpu, size_t size) {
    bool exceeds_limit = gpu->used_bytes + size + get_env_bytes("GPU_TAKEN") > gpu->total_bytes;
    if (exceeds_limit && !getenv("GPU_SPILLS")) {
        return false;
    }
    gpu->used_bytes += size;
    return true;
}

// ggml_backend_buffer_type_i

static const char *get_buffer_type_name(ggml_backend_buffer_type_t buffer_type) {
    SimulatedGpu *gpu = buffer_type->context;
    return gpu->name;
}

static size_t get_buffer_alignment(ggml_backend_buffer_type_t buffer_type) {
    return BUFFER_ALIGNMENT_BYTES;
}

// Subtract the buffer's size from its GPU's usage, and free its host memory.
static void free_buffer(ggml_backend_buffer_t buffer) {
    SimulatedGpu *gpu = buffer->buft->context;
    gpu->used_bytes -= buffer->size;
    free_host_buffer(buffer);
}

// Return a host buffer that counts against the GPU's memory, or NULL if it does not fit.
static ggml_backend_buffer_t allocate_buffer(ggml_backend_buffer_type_t buffer_type, size_t size) {
    if (!try_reserve_bytes(buffer_type->context, size)) {
        return NULL;
    }
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    free_host_buffer = buffer->iface.free_buffer;
    buffer->iface.free_buffer = free_buffer;
    buffer->buft = buffer_type;
    return buffer;
}

// ggml_backend_i. A back end's context is the CPU back end that does its computing.

static const char *get_backend_name(ggml_backend_t backend) {
    return ggml_backend_dev_name(backend->device);
}

static void set_thread_count(ggml_backend_t backend, int thread_count) {
    ggml_backend_cpu_set_n_threads(backend->context, thread_count);
}

static void free_backend(ggml_backend_t backend) {
    ggml_backend_free(backend->context);
    free(backend);
}

// Log Metal's error message if the last computation failed. There is nothing to wait for.
static void synchronize_backend(ggml_backend_t backend) {
    if (has_compute_failed) {
        ggml_log_internal(GGML_LOG_LEVEL_ERROR, "error: command buffer 0 failed\n");
    }
}

// Append the GPU's name and used bytes to the file GPU_USAGE, if that is set.
static void record_usage(const SimulatedGpu *gpu) {
    const char *path = getenv("GPU_USAGE");
    FILE *usage_file = path ? fopen(path, "a") : NULL;
    if (usage_file) {
        fprintf(usage_file, "%s %zu\n", gpu->name, gpu->used_bytes);
        fclose(usage_file);
    }
}

// Compute `graph` on the CPU. The first call reserves GPU_SCRATCH, and aborts if it does not fit.
static enum ggml_status compute_graph(ggml_backend_t backend, struct ggml_cgraph *graph) {
    SimulatedGpu *gpu = backend->device->context;
    if (!gpu->has_scratch && !try_reserve_bytes(gpu, get_env_bytes("GPU_SCRATCH"))) {
        GGML_ABORT("out of memory");
    }
    gpu->has_scratch = true;
    has_compute_failed = getenv("GPU_FAILS") != NULL;
    record_usage(gpu);
    return ggml_backend_graph_compute(backend->context, graph);
}

// ggml_backend_device_i

static const char *get_device_name(ggml_backend_dev_t device) {
    SimulatedGpu *gpu = device->context;
    return gpu->name;
}

static const char *get_device_description(ggml_backend_dev_t device) {
    return DEVICE_DESCRIPTION;
}

static enum ggml_backend_dev_type get_device_type(ggml_backend_dev_t device) {
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static ggml_backend_buffer_type_t get_device_buffer_type(ggml_backend_dev_t device) {
    SimulatedGpu *gpu = device->context;
    return &gpu->buffer_type;
}

static void get_device_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    SimulatedGpu *gpu = device->context;
    *total_bytes = gpu->total_bytes;
    *free_bytes = gpu->used_bytes < gpu->total_bytes ? gpu->total_bytes - gpu->used_bytes : 0;
}

static void get_device_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *props) {
    *props = (struct ggml_backend_dev_props){
        .name = get_device_name(device),
        .description = get_device_description(device),
        .type = get_device_type(device),
        .caps.mmap_support = true,
    };
    get_device_memory(device, &props->memory_free, &props->memory_total);
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t buffer_type) {
    return buffer_type->device == device;
}

static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    return true;
}

// Return whether to run `op` on the GPU although its weights are on the CPU. This is CUDA's rule.
static bool should_offload_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    switch (op->op) {
        case GGML_OP_GET_ROWS:
            return false;
        case GGML_OP_MUL_MAT:
            return op->ne[1] >= MIN_OFFLOAD_BATCH_TOKENS;
        case GGML_OP_MUL_MAT_ID:
        case GGML_OP_ROPE:
            return op->ne[2] >= MIN_OFFLOAD_BATCH_TOKENS;
        default:
            return ggml_nrows(op) >= MIN_OFFLOAD_BATCH_TOKENS;
    }
}

// Return a new back end for `device`, which delegates to a new CPU back end.
static ggml_backend_t init_backend(ggml_backend_dev_t device, const char *parameters) {
    static ggml_guid guid = "simulated gpu";
    ggml_backend_dev_t cpu_device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    ggml_backend_t backend = malloc(sizeof *backend);
    *backend = (struct ggml_backend){
        .guid = &guid,
        .device = device,
        .context = ggml_backend_dev_init(cpu_device, NULL),
        .iface = {
            .get_name = get_backend_name,
            .free = free_backend,
            .graph_compute = compute_graph,
            .synchronize = synchronize_backend,
        },
    };
    return backend;
}

// ggml_backend_reg_i

static const char *get_registry_name(ggml_backend_reg_t registry) {
    return BACKEND_NAME;
}

static size_t get_device_count(ggml_backend_reg_t registry) {
    return gpu_count;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    return &gpus[index].device;
}

// Return the optional function called `name`, or NULL. Only the thread count setter exists.
static void *get_proc_address(ggml_backend_reg_t registry, const char *name) {
    return strcmp(name, "ggml_backend_set_n_threads") == 0 ? (void *)set_thread_count : NULL;
}

// Append a GPU with `total_bytes` of memory to `gpus`.
static void add_gpu(ggml_backend_reg_t registry, size_t total_bytes) {
    SimulatedGpu *gpu = &gpus[gpu_count];
    snprintf(gpu->name, sizeof gpu->name, BACKEND_NAME "%zu", gpu_count);
    gpu_count++;
    gpu->total_bytes = total_bytes;
    gpu->buffer_type = (struct ggml_backend_buffer_type){
        .device = &gpu->device,
        .context = gpu,
        .iface = {
            .get_name = get_buffer_type_name,
            .alloc_buffer = allocate_buffer,
            .get_alignment = get_buffer_alignment,
        },
    };
    gpu->device = (struct ggml_backend_device){
        .reg = registry,
        .context = gpu,
        .iface = {
            .get_name = get_device_name,
            .get_description = get_device_description,
            .get_memory = get_device_memory,
            .get_type = get_device_type,
            .get_props = get_device_properties,
            .init_backend = init_backend,
            .get_buffer_type = get_device_buffer_type,
            .supports_op = supports_op,
            .supports_buft = supports_buffer_type,
            .offload_op = should_offload_op,
        },
    };
}

// Create one GPU per size in GPU_MEMORY, and register them with ggml. sitecustomize.py calls this.
void register_simulated_gpus(void) {
    static struct ggml_backend_reg registry = {
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {
            .get_name = get_registry_name,
            .get_device_count = get_device_count,
            .get_device = get_device,
            .get_proc_address = get_proc_address,
        },
    };
    char *sizes = strdup(getenv("GPU_MEMORY"));
    for (char *size = strtok(sizes, ","); size; size = strtok(NULL, ",")) {
        add_gpu(&registry, atoll(size));
    }
    free(sizes);
    ggml_backend_register(&registry);
}
