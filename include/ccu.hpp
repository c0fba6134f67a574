/** CCU in C++: a thin layer over <ccu.h>. Its objects live inside a kernel's function.
 * One that is declared with no arguments is 0 until something is assigned to it.
 * @file */
#include <ccu.h>

#ifndef ISOMEM_CCU_HPP
#define ISOMEM_CCU_HPP

namespace AscendC
{
namespace ccu
{

/* Behaves as a uint64_t does, but at each launch: constructing and assigning are recorded. */
class Variable
{
public:
    Variable(uint64_t value = 0) : handle_(CcuConstant(value)) {}
    explicit Variable(CcuVariable handle) : handle_(handle) {}
    Variable(const Variable &other) : Variable() { CcuAssign(handle_, other.handle_); }

    /* NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): owns nothing */
    Variable &operator=(const Variable &other)
    {
        CcuAssign(handle_, other.handle_);
        return *this;
    }

    CcuVariable Handle() const { return handle_; }

private:
    CcuVariable handle_;
};

#define ISOMEM_CCU_OPERATOR(name, op)                                                              \
    inline Variable name(const Variable &left, const Variable &right)                              \
    {                                                                                              \
        return Variable(CcuCompute(left.Handle(), op, right.Handle()));                            \
    }
ISOMEM_CCU_OPERATOR(operator+, CCU_ADD)
ISOMEM_CCU_OPERATOR(operator-, CCU_SUB)
ISOMEM_CCU_OPERATOR(operator*, CCU_MUL)
ISOMEM_CCU_OPERATOR(operator/, CCU_DIV)
ISOMEM_CCU_OPERATOR(operator%, CCU_MOD)
ISOMEM_CCU_OPERATOR(Min, CCU_MIN)
ISOMEM_CCU_OPERATOR(Max, CCU_MAX)
#undef ISOMEM_CCU_OPERATOR

inline Variable &operator+=(Variable &left, const Variable &right) { return left = left + right; }
inline Variable &operator-=(Variable &left, const Variable &right) { return left = left - right; }

class Event
{
public:
    CcuEvent Handle() const { return handle_; }

private:
    CcuEvent handle_ = CcuEventCreate();
};

struct LocalAddr {
    LocalAddr() = default;
    explicit LocalAddr(const Variable &at) : address(at) {}
    explicit LocalAddr(const void *at) : address(reinterpret_cast<uintptr_t>(at)) {}
    LocalAddr operator+(const Variable &bytes) const { return LocalAddr(address + bytes); }
    operator CcuLocalAddr() const { return CcuLocal(address.Handle()); }

    Variable address;
};

struct RemoteAddr {
    RemoteAddr() = default;
    explicit RemoteAddr(const Variable &at) : address(at) {}
    explicit RemoteAddr(const void *at) : address(reinterpret_cast<uintptr_t>(at)) {}
    RemoteAddr operator+(const Variable &bytes) const { return RemoteAddr(address + bytes); }
    operator CcuRemoteAddr() const { return CcuRemote(address.Handle()); }

    Variable address;
};

/* Stands wherever a LocalAddr can. */
class CcuBuffer
{
public:
    operator CcuLocalAddr() const { return start_; }

private:
    CcuLocalAddr start_ = CcuBufferCreate();
};

/** @defgroup AscendC-ccu-Argument Records the operations of a CCU kernel, in C++
 *
 * Each does what the C call with the prefix Ccu does, such as CcuWrite(), and takes the classes
 * Variable, Event, LocalAddr, RemoteAddr and CcuBuffer in place of the C types. A Variable has the
 * arithmetic and the assignments of a uint64_t. Loop() records `body(turn)` once, and each launch
 * runs it `count` times.
 *
 * @return A new variable, or CCU_SUCCESS or an error.
 * @notes{ccu.hpp}
 * @{ */
inline Variable Argument(uint32_t index) { return Variable(CcuArgument(index)); }
#ifdef ISOMEM_DOXYGEN
Variable Min(const Variable &left, const Variable &right);
Variable Max(const Variable &left, const Variable &right);
#endif

inline CcuResult Write(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source,
                       const Variable &len, Event event, uint16_t mask = 1)
{
    return CcuWrite(channel, dest, source, len.Handle(), event.Handle(), mask);
}

inline CcuResult Read(ChannelHandle channel, CcuLocalAddr dest, CcuRemoteAddr source,
                      const Variable &len, Event event, uint16_t mask = 1)
{
    return CcuRead(channel, dest, source, len.Handle(), event.Handle(), mask);
}

inline CcuResult LocalCopy(CcuLocalAddr dest, CcuLocalAddr source, const Variable &len, Event event,
                           uint16_t mask = 1)
{
    return CcuLocalCopy(dest, source, len.Handle(), event.Handle(), mask);
}

inline CcuResult WriteReduce(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source,
                             const Variable &len, CcuDataType type, CcuReduceOp op, Event event,
                             uint16_t mask = 1)
{
    return CcuWriteReduce(channel, dest, source, len.Handle(), type, op, event.Handle(), mask);
}

inline CcuResult EventWait(Event event, uint16_t mask = 1)
{
    return CcuEventWait(event.Handle(), mask);
}

inline CcuResult NotifyRecord(ChannelHandle channel, uint32_t index = 0)
{
    return CcuNotifyRecord(channel, index);
}

inline CcuResult NotifyWait(ChannelHandle channel, uint32_t index = 0)
{
    return CcuNotifyWait(channel, index);
}

/* Records body(turn) once; each launch runs it `count` times. */
template <typename Body> CcuResult Loop(const Variable &count, Body body)
{
    const Variable turn(CcuLoopBegin(count.Handle()));
    body(turn);
    return CcuLoopEnd();
}
/** @} */

} // namespace ccu
} // namespace AscendC

#endif
