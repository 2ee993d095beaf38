/* A stand-in for libnvidia-ml.so.1, so that the real pynvml module runs without a GPU.
 *
 * STAND_IN_NVML_INIT is the status of nvmlInit, or "hang". STAND_IN_NVML_UNITS has one line for each GPU or slice:
 *     uuid parent handle_status memory_status total used pid pid_bytes
 * `parent` is the line of a slice's GPU, or -1. A pid of 0 means no process. Slices come after all GPUs.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long bytes;
typedef struct { char uuid[96]; int parent, handle_status, memory_status; bytes total, used; unsigned pid; bytes held; } unit;
typedef struct { bytes total, free, used; } memory;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } process;
enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

static unit units[16];
static int count;

int nvmlInitWithFlags(unsigned flags) {
    const char *line = getenv("STAND_IN_NVML_UNITS"), *status = getenv("STAND_IN_NVML_INIT");
    int length;
    if (!strcmp(status, "hang")) pause();
    for (unit *u = units; sscanf(line, "%95s %d %d %d %llu %llu %u %llu%n", u->uuid, &u->parent, &u->handle_status,
                                 &u->memory_status, &u->total, &u->used, &u->pid, &u->held, &length) == 8; u++) {
        line += length;
        count++;
    }
    return atoi(status);
}

const char *nvmlErrorString(int status) { return "stand-in error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { strcpy(out, "580.65.06"); return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, unit **out) { *out = &units[i]; return units[i].handle_status; }
int nvmlDeviceGetUUID(unit *u, char *out, unsigned size) { strcpy(out, u->uuid); return SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(unit *u, unsigned *out) { *out = 7; return SUCCESS; }
int nvmlDeviceGetCudaComputeCapability(unit *u, int *major, int *minor) { *major = 9; *minor = 0; return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *out) {
    for (*out = 0; *out < count && units[*out].parent < 0;) ++*out;
    return SUCCESS;
}

int nvmlDeviceGetName(unit *u, char *out, unsigned size) {
    strcpy(out, u->parent < 0 ? "NVIDIA H100" : "NVIDIA H100 MIG 1g.10gb");
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(unit *gpu, unsigned slot, unit **out) {
    for (int i = 0; i < count; i++)
        if (units[i].parent == gpu - units && !slot--) { *out = &units[i]; return SUCCESS; }
    return NOT_FOUND;
}

int nvmlDeviceGetMigMode(unit *gpu, unsigned *current, unsigned *pending) {
    unit *slice;
    *current = *pending = 1;
    return nvmlDeviceGetMigDeviceHandleByIndex(gpu, 0, &slice) ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(unit *u, memory *out) {
    *out = (memory){u->total, u->total - u->used, u->used};
    return u->memory_status;
}

int nvmlDeviceGetComputeRunningProcesses_v3(unit *u, unsigned *size, process *out) {
    *size = u->pid != 0;
    if (!u->pid) return SUCCESS;
    if (!out) return INSUFFICIENT_SIZE;
    *out = (process){u->pid, u->held, -1, -1};
    return SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(unit *u, unsigned *size, process *out) {
    return nvmlDeviceGetComputeRunningProcesses_v3(u, size, out);
}
