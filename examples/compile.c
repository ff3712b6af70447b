/* Compiles LLVM IR through madcap's C library: compile GPU INPUT [LIBRARY...] > OUTPUT */
#include <madcap.h>
#include <stdio.h>
#include <stdlib.h>

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *data = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!data || fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, (size_t)length, file) != (size_t)length) {
        perror(path);
        exit(1);
    }
    fclose(file);
    *size = (size_t)length;
    return data;
}

static void check(bool succeeded, char *error) {
    if (!succeeded) {
        fprintf(stderr, "%s\n", error);
        madcap_error_free(error);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s GPU INPUT [LIBRARY...] > OUTPUT\n", argv[0]);
        return 1;
    }
    char *error;
    size_t size;
    MadcapOptions options = {.size = sizeof options, .gpu = argv[1]};
    MadcapCompiler *compiler = madcap_compiler_new(&options, &error);
    check(compiler != NULL, error);

    for (int i = 3; i < argc; i++) {
        void *library = read_file(argv[i], &size);
        bool linked = madcap_compiler_link(compiler, argv[i], library, size, &error);
        free(library);
        check(linked, error);
    }

    void *ir = read_file(argv[2], &size);
    MadcapOutput *output = madcap_compile(compiler, argv[2], ir, size, &error);
    free(ir);
    check(output != NULL, error);

    const MadcapKernel *kernel;
    for (size_t i = 0; (kernel = madcap_output_kernel(output, i)); i++) {
        fprintf(stderr, "%s: %u VGPRs\n", kernel->name, (unsigned)kernel->vgprs);
    }
    size = madcap_output_size(output);
    bool written = fwrite(madcap_output_code(output), 1, size, stdout) == size && fflush(stdout) == 0;

    madcap_output_free(output);
    madcap_compiler_free(compiler);
    return written ? 0 : 1;
}
