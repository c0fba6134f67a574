/* PTX, in the form in which it is run. */
#pragma once

#include "base.hpp"

#include <deque>
#include <map>

namespace emulator
{
struct thread;
struct instruction;

/* Returns the next instruction, or null after setting the thread aside. */
using handler = const instruction *(*)(thread &, const instruction &);

/* The threads for which an access is atomic. A plain access has none. */
enum scope : uint8_t { block_scope, gpu_scope, system_scope, plain };

/* Generic addresses of shared and local memory lie where the host has none. A shared address is
 * the number of an array and an offset in it; array 1 is the dynamic one. */
constexpr uint64_t shared_window = uint64_t{0x5a} << 56, local_window = uint64_t{0x5b} << 56;
constexpr unsigned shared_offset_bits = 18, dynamic_array = 1;

enum : uint32_t { zero_register, frame_register, sink_register, fixed_registers };

/* An operand's value is its register plus its constant. Destinations come first. */
struct instruction {
    handler run;
    uint32_t site; /* an index into the module's, or 0 in the library's code */
    uint8_t mode, count;
    scope reach;
    bool acquires, releases;
    uint32_t reg[6];
    uint64_t add[6];
};

/* A part of a function's frame. Parameters lie there too. */
struct extent {
    uint32_t offset, bytes;
};

struct ptx_module;

struct function {
    std::string name;
    ptx_module *home;
    bool is_kernel;
    std::vector<instruction> code;
    std::vector<extent> parameters;
    extent result;
    uint32_t registers, frame_bytes, most_threads = 1024, most_dynamic = 48 << 10;
    std::vector<uint32_t> arrays;
    std::vector<function *> callees;
    size_t shared_bytes;
    bool is_loaded;
};

struct call {
    std::vector<extent> arguments;
    extent result;
};

struct ptx_module {
    std::map<std::string, function> functions;
    std::map<std::string, extent> variables; /* in the image */
    std::vector<char> image;
    std::vector<uint32_t> array_bytes{0, 0};
    std::vector<std::string> sites{""};
    std::vector<uint32_t> site_ids; /* the checker's */
    std::deque<call> calls;
    uint64_t base = 0;

    /* What holds an offset in the image, until relocate() makes it an address. */
    std::vector<uint64_t *> operands_to_relocate;
    std::vector<size_t> words_to_relocate;

    explicit ptx_module(const char *ptx);
    void relocate(uint64_t address);
};

/* An opcode, such as ld.volatile.u32, cut at its dots. */
struct opcode {
    std::vector<std::string> parts;

    bool has(const char *part) const;
    /* The position in `choices` of the first that it has, or -1. */
    int pick(std::initializer_list<const char *> choices) const;
};

/* Each gives null for what is not its own. They may rearrange the operands. */
handler decode_arithmetic(const opcode &, instruction &);
handler decode_access(const opcode &, instruction &);
handler decode_control(const opcode &, instruction &);

/* Makes `made` read a special register, or call a function of the emulator's. */
bool decode_special(const std::string &name, instruction &made);
bool decode_builtin(const std::string &name, instruction &made);

const instruction *run_branch(thread &, const instruction &);
const instruction *run_call(thread &, const instruction &);
} // namespace emulator
