/* Compiled as C and as C++, and never run. */
#ifdef __cplusplus
#include <ccu.hpp>
using namespace AscendC::ccu;
#else
#include <ccu.h>
#endif

void record(ChannelHandle channel, LocalAddr local, RemoteAddr remote, CcuBuffer buffer,
            Variable len, Event event)
{
#if defined(SWAP_WRITE)
    Write(channel, local, remote, len, event);
#elif defined(SWAP_READ)
    Read(channel, remote, local, len, event);
#elif defined(SWAP_BUFFER)
    Write(channel, buffer, remote, len, event);
#else
    Write(channel, remote, local, len, event);
    Write(channel, remote, buffer, len, event, 2);
    Read(channel, local, remote, len, event, 4);
    Read(channel, buffer, remote, len, event);
    EventWait(event);
    EventWait(event, 6);
#endif
}
