/* The instructions that only compute. */
#include "grid.hpp"

#include <cmath>
#include <limits>

namespace emulator
{
namespace
{
/* A handler that sets its destination to an expression of the operands a, b and c. */
#define COMPUTE(...)                                                                               \
    [](thread &t, const instruction &i) {                                                          \
        [[maybe_unused]] T a = t.get<T>(i, 1), b = t.get<T>(i, 2), c = t.get<T>(i, 3);             \
        return t.set(i, __VA_ARGS__);                                                              \
    }
#define CASE(condition, ...)                                                                       \
    if (condition)                                                                                 \
    return COMPUTE(__VA_ARGS__)

/* Calls `choose` with a value of the type that `name` stands for. */
template <class Choose> handler with_type(const std::string &name, Choose choose)
{
    std::string bits = name.substr(!name.empty());
    if (name == "f32" || name == "f64")
        return name == "f32" ? choose(float{}) : choose(double{});
    if (name[0] == 's')
        return bits == "16"   ? choose(int16_t{})
               : bits == "32" ? choose(int32_t{})
               : bits == "64" ? choose(int64_t{})
                              : nullptr;
    if (name[0] != 'u' && name[0] != 'b')
        return nullptr;
    return bits == "16"   ? choose(uint16_t{})
           : bits == "32" ? choose(uint32_t{})
           : bits == "64" ? choose(uint64_t{})
                          : nullptr;
}

/* The mode has a bit for each outcome that makes it true: less, equal, greater and unordered. */
template <class T> handler comparison(const opcode &op, instruction &step)
{
    static constexpr uint8_t outcomes[] = {2, 5,  1,  3, 4,  6,  1,  3, 4,
                                           6, 10, 13, 9, 11, 12, 14, 7, 8};
    int kind = op.pick({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu",
                        "ltu", "leu", "gtu", "geu", "num", "nan"});
    if (kind < 0 || step.count != 3)
        return nullptr;
    step.mode = outcomes[kind];
    return COMPUTE((i.mode & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0);
}

template <class T> T extract(T value, unsigned first, unsigned count)
{
    constexpr unsigned width = 8 * sizeof(T);
    first = std::min(first & 255, width), count = std::min(count & 255, width - first);
    return count ? T(T(uint64_t(value) << (width - first - count)) >> (width - count)) : 0;
}

uint64_t reverse(uint64_t value, unsigned width)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < width; i++)
        result = result << 1 | (value >> i & 1);
    return result;
}

uint32_t permute(uint64_t bytes, uint32_t choice)
{
    uint32_t result = 0;
    for (unsigned i = 0; i < 4; i++, choice >>= 4) {
        auto byte = uint8_t(bytes >> 8 * (choice & 7));
        result |= uint32_t(choice & 8 ? byte >> 7 ? 255 : 0 : byte) << 8 * i;
    }
    return result;
}

uint32_t funnel(const thread &t, const instruction &i)
{
    uint64_t both = t.bits(i, 2) << 32 | t.get<uint32_t>(i, 1);
    auto count = t.get<uint32_t>(i, 3);
    count = i.mode & 1 ? std::min(count, 32U) : count % 32;
    return uint32_t(i.mode & 2 ? both << count >> 32 : both >> count);
}

template <class T> handler on_integers(const opcode &op, instruction &step)
{
    using U = uint64_t;
    using bare = std::make_unsigned_t<T>;
    using wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    static constexpr unsigned width = 8 * sizeof(T);
    const std::string &name = op.parts[0];
    if (op.pick({"cc", "sat"}) >= 0)
        return nullptr;
    /* A product's missing third operand is 0. */
    bool multiplies = name == "mul" || name == "mad";
    CASE(multiplies && op.has("lo"), T(U(a) * U(b) + U(c)));
    CASE(multiplies && op.has("hi"), T(U(wide(a) * b >> width) + U(c)));
    CASE(multiplies && op.has("wide"), U(a) * U(b) + t.bits(i, 3));
    CASE(name == "add", T(U(a) + U(b)));
    CASE(name == "sub", T(U(a) - U(b)));
    CASE(name == "div", !b ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(0 - U(a)) : T(a / b));
    CASE(name == "rem", !b ? a : std::is_signed_v<T> && b == T(-1) ? T(0) : T(a % b));
    CASE(name == "neg", T(0 - U(a)));
    CASE(name == "abs", a > 0 ? a : T(0 - U(a)));
    CASE(name == "min", a < b ? a : b);
    CASE(name == "max", a > b ? a : b);
    CASE(name == "and", a & b);
    CASE(name == "or", a | b);
    CASE(name == "xor", a ^ b);
    CASE(name == "not", T(~a));
    CASE(name == "shl", t.get<uint32_t>(i, 2) < width ? T(U(a) << t.get<uint32_t>(i, 2)) : T(0));
    CASE(name == "shr", T(wide(a) >> std::min(t.get<uint32_t>(i, 2), width)));
    CASE(name == "bfe", extract(a, unsigned(b), unsigned(c)));
    CASE(name == "popc", __builtin_popcountll(bare(a)));
    CASE(name == "clz", a ? __builtin_clzll(bare(a)) - (64 - width) : width);
    CASE(name == "brev", reverse(bare(a), width));
    CASE(name == "prmt" && op.parts.size() == 2, permute(U(b) << 32 | bare(a), uint32_t(c)));
    if (name == "shf")
        step.mode = op.has("clamp") + 2 * op.has("l");
    CASE(name == "shf", funnel(t, i));
    return nullptr;
}

template <class T> handler on_reals(const opcode &op)
{
    const std::string &name = op.parts[0];
    if (op.pick({"rz", "rm", "rp", "sat"}) >= 0)
        return nullptr;
    CASE(name == "add", a + b);
    CASE(name == "sub", a - b);
    CASE(name == "mul", a * b);
    CASE(name == "div", a / b);
    CASE(name == "fma" || name == "mad", std::fma(a, b, c));
    CASE(name == "neg", -a);
    CASE(name == "abs", std::fabs(a));
    CASE(name == "min", std::fmin(a, b));
    CASE(name == "max", std::fmax(a, b));
    CASE(name == "rcp", 1 / a);
    CASE(name == "sqrt", std::sqrt(a));
    CASE(name == "rsqrt", 1 / std::sqrt(a));
    CASE(name == "ex2", std::exp2(a));
    CASE(name == "lg2", std::log2(a));
    return nullptr;
}

/* The mode rounds to an integer. A real that does not fit saturates. */
template <class To, class From> To convert(From value, unsigned mode)
{
    if constexpr (std::is_floating_point_v<From>) {
        value = mode == 1   ? std::nearbyint(value)
                : mode == 2 ? std::trunc(value)
                : mode == 3 ? std::floor(value)
                : mode == 4 ? std::ceil(value)
                            : value;
        using limits = std::numeric_limits<To>;
        if (limits::is_integer && !(value > From(limits::min()) && value < From(limits::max())))
            return std::isnan(value) ? 0 : value > 0 ? limits::max() : limits::min();
    }
    return To(value);
}

handler conversion(const opcode &op, instruction &step)
{
    if (op.parts.size() < 3 || op.pick({"rz", "rm", "rp", "sat"}) >= 0)
        return nullptr;
    const std::string &from = op.parts.back(), &to = op.parts[op.parts.size() - 2];
    step.mode = uint8_t(op.pick({"rni", "rzi", "rmi", "rpi"}) + 1);
    if (to[0] != 'f' && from[0] != 'f') {
        using T = uint64_t;
        CASE(from == "s8" || to == "s8", int8_t(a));
        CASE(from == "u8" || to == "u8", uint8_t(a));
    }
    return with_type(from, [&](auto source) {
        return with_type(to, [](auto dest) -> handler {
            using T = decltype(source);
            return COMPUTE(convert<decltype(dest)>(a, i.mode));
        });
    });
}

/* A move between a register and its two halves. */
template <class T> handler halves(bool unpacks)
{
    CASE(!unpacks, uint64_t(b) << 8 * sizeof(T) | a);
    return [](thread &t, const instruction &i) {
        uint64_t whole = t.bits(i, 2);
        t.set(i, T(whole));
        return t.set(i, T(whole >> 8 * sizeof(T)), 1);
    };
}
} // namespace

handler decode_arithmetic(const opcode &op, instruction &step)
{
    using T = uint64_t;
    const std::string &name = op.parts[0], &type = op.parts.back();
    if (name == "cvta") {
        uint64_t window = op.has("shared") ? shared_window : op.has("local") ? local_window : 0;
        step.add[1] += op.has("to") ? 0 - window : window;
    }
    if (name == "mov" && step.count == 3)
        return type == "b64" ? halves<uint32_t>(step.mode) : halves<uint16_t>(step.mode);
    CASE((name == "mov" || name == "cvta") && step.count == 2, a);
    CASE(name == "selp", c & 1 ? a : b);
    CASE(name == "isspacep" && type == "global", a < shared_window);
    CASE(name == "isspacep" && type == "shared", a >> 56 == shared_window >> 56);
    CASE(name == "isspacep" && type == "local", a >> 56 == local_window >> 56);
    if (name == "cvt")
        return conversion(op, step);
    /* Only the lowest bit of a predicate counts. */
    return with_type(type == "pred" ? "b32" : type, [&](auto value) {
        using V = decltype(value);
        if (name == "setp")
            return comparison<V>(op, step);
        if constexpr (std::is_integral_v<V>)
            return on_integers<V>(op, step);
        else
            return on_reals<V>(op);
    });
}
} // namespace emulator
