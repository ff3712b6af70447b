/* madcap compiles LLVM IR for GPUs. This header is generated from crates/madcap-c/src/lib.rs.
 *
 * A function that fails gives NULL or false. Unless its `error` is NULL, it also stores a message there, which
 * madcap_error_free releases. Strings end with NUL, and data is only read during the call. */

#ifndef MADCAP_H
#define MADCAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The IR is already optimised, so only do `llc`'s job.
#define MADCAP_ALREADY_OPTIMIZED 1

// Flush `f32` denormals to zero in functions that have no attribute about it.
#define MADCAP_FLUSH_DENORMALS 2

// Compiles for one target. Threads may share it, except while linking to it or freeing it.
typedef struct MadcapCompiler MadcapCompiler;

// What a compilation gave.
typedef struct MadcapOutput MadcapOutput;

// Zero is the default of every field but `size` and `gpu`, and later versions only add fields at the end.
typedef struct MadcapOptions {
  // `sizeof(MadcapOptions)`.
  size_t size;
  // Such as "sm_80" or "gfx1100".
  const char *gpu;
  // Such as "+ptx87,+no-fma".
  const char *features;
  // "asm", "obj" or "hsaco". By default, what the driver loads.
  const char *emit;
  // "O0" to "O3", the default.
  const char *level;
  // As for `madcap compile --fp-contract`.
  const char *fp_contract;
  // How many threads may share the functions of a module.
  uint32_t jobs;
  // A sum of `MADCAP_` flags.
  uint32_t flags;
} MadcapOptions;

// The numbers are zero for PTX, whose registers ptxas allocates. Later versions only add fields at the end.
typedef struct MadcapKernel {
  const char *name;
  uint32_t sgprs;
  uint32_t vgprs;
  uint32_t agprs;
  uint32_t lds_bytes;
  // For each lane.
  uint32_t scratch_bytes;
  uint32_t spilled_sgprs;
  uint32_t spilled_vgprs;
  uint32_t occupancy;
  // Whether recursion or an unknown callee may need more scratch.
  bool has_dynamic_stack;
} MadcapKernel;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, as MAJOR.MINOR.PATCH.
const char *madcap_version(void);

// Fails if the GPU, a feature or an option is unknown.
struct MadcapCompiler *madcap_compiler_new(const struct MadcapOptions *options, char **error);

// Adds a copy of a device library, as bitcode or text, for every later call. `name` is for messages, and may be NULL.
bool madcap_compiler_link(struct MadcapCompiler *compiler,
                          const char *name,
                          const void *data,
                          size_t size,
                          char **error);

void madcap_compiler_free(struct MadcapCompiler *compiler);

// Compiles LLVM IR, as text or bitcode.
struct MadcapOutput *madcap_compile(const struct MadcapCompiler *compiler,
                                    const char *name,
                                    const void *data,
                                    size_t size,
                                    char **error);

// Assembles AMD source. The output lists no kernels.
struct MadcapOutput *madcap_assemble(const struct MadcapCompiler *compiler,
                                     const char *name,
                                     const void *data,
                                     size_t size,
                                     char **error);

// Turns an AMD object back into source. The output lists no kernels.
struct MadcapOutput *madcap_disassemble(const void *data, size_t size, char **error);

// The code, which lives as long as the output. A NUL follows it, so PTX can go straight to a driver.
const void *madcap_output_code(const struct MadcapOutput *output);

// The size of the code, without that NUL.
size_t madcap_output_size(const struct MadcapOutput *output);

// A kernel, which lives as long as the output, or NULL after the last.
const struct MadcapKernel *madcap_output_kernel(const struct MadcapOutput *output, size_t index);

// A warning, which lives as long as the output, or NULL after the last.
const char *madcap_output_warning(const struct MadcapOutput *output, size_t index);

void madcap_output_free(struct MadcapOutput *output);

void madcap_error_free(char *error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MADCAP_H */
