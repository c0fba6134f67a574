#include "checker.hpp"

#include <algorithm>
#include <cerrno>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace emulator
{
/* Where a limit is met, a clock claims too much. So a race may be missed, but none is invented. */
constexpr unsigned most_parts = 48, most_slots = 4096, buckets = 8192;

bool clock::covers(const record &old) const
{
    if (old.slot < slots.size() && slots[old.slot] > old.time)
        return true;
    return std::any_of(parts.begin(), parts.end(), [&](const lanes &part) {
        return part.slot == old.slot && part.warp == old.rank / 32 &&
               part.mask >> old.rank % 32 & 1 && part.time > old.time;
    });
}

void clock::add(uint32_t slot, uint32_t time)
{
    slots.resize(std::max<size_t>(slots.size(), slot + 1));
    slots[slot] = std::max(slots[slot], time);
}

void clock::add(lanes added)
{
    auto is_stale = [&](const lanes &part) {
        return part.slot < slots.size() && slots[part.slot] >= part.time;
    };
    auto includes = [](const lanes &a, const lanes &b) {
        return a.slot == b.slot && a.warp == b.warp && !(b.mask & ~a.mask) && a.time >= b.time;
    };
    if (!added.time || is_stale(added) ||
        std::any_of(parts.begin(), parts.end(), [&](auto &part) { return includes(part, added); }))
        return;
    parts.erase(std::remove_if(parts.begin(), parts.end(),
                               [&](auto &part) { return is_stale(part) || includes(added, part); }),
                parts.end());
    if (parts.size() == most_parts)
        add(parts[0].slot, parts[0].time), parts.erase(parts.begin());
    parts.push_back(added);
}

void clock::add(const clock &other)
{
    slots.resize(std::max(slots.size(), other.slots.size()));
    for (size_t i = 0; i < other.slots.size(); i++)
        slots[i] = std::max(slots[i], other.slots[i]);
    for (const lanes &part : other.parts)
        add(part);
}

clock_ptr join(const clock_ptr &one, const clock_ptr &other)
{
    if (!one || !other || one == other)
        return one ? one : other;
    auto both = std::make_shared<clock>(*one);
    both->add(*other);
    return both;
}

void actor::start(uint32_t new_slot, uint32_t new_rank, uint32_t time, const clock_ptr &past)
{
    slot = new_slot, rank = new_rank, since = time, known = past;
    for (auto &level : released)
        level = {past, 0};
}

void actor::acquire(scope reach)
{
    for (int level = 0; level <= reach; level++)
        known = join(known, pending[level]), pending[level].reset();
}

void actor::release(scope reach)
{
    uint32_t time = checker::tick(slot);
    for (int level = 0; level <= reach; level++)
        released[level] = {known, time};
}

namespace checker
{
namespace
{
/* All that has been released through the words, and in the scope, that hash to it. */
struct alignas(4096) release_bucket {
    uint32_t version, slot_count, part_count;
    lanes parts[most_parts];
    uint32_t slots[most_slots];

    clock read() const { return {{slots, slots + slot_count}, {parts, parts + part_count}}; }
    void write(const clock &value)
    {
        version++, slot_count = uint32_t(value.slots.size());
        part_count = uint32_t(value.parts.size());
        std::copy(value.slots.begin(), value.slots.end(), slots);
        std::copy(value.parts.begin(), value.parts.end(), parts);
    }
};

struct ledger {
    pthread_mutex_t turns,
        hosts; /* the second guards the first bucket, `slots_used` and the text */
    int64_t progress;
    uint32_t slots_used, text_used;
    struct {
        uint32_t time, since;
        int pe;
        int64_t block;
    } slots[most_slots];
    char text[16 << 20];
    release_bucket all[buckets];
};

struct locked {
    pthread_mutex_t *mutex;
    explicit locked(pthread_mutex_t &which) : mutex(&which) { take(mutex); }
    ~locked() { pthread_mutex_unlock(mutex); }
    static void take(pthread_mutex_t *which)
    {
        if (pthread_mutex_lock(which) == EOWNERDEAD)
            pthread_mutex_consistent(which);
    }
};

constexpr char proxy_site[] = "the proxy, for another PE";

ledger *shared;
ledger_handle own;
uint32_t first_slot;
auto &interned = *new std::map<std::string, uint32_t>;

uint32_t slot_count() { return config().processors * 8 + stream_slots; }

void open_ledger(ledger_handle which, bool is_new)
{
    void *address = is_new && ftruncate(which.file, sizeof(ledger))
                        ? MAP_FAILED
                        : mmap(nullptr, sizeof(ledger), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_NORESERVE, which.file, 0);
    if (address == MAP_FAILED)
        die(format("cannot map the checker's records: %m"));
    shared = static_cast<ledger *>(address), own = which;
    if (is_new) {
        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&shared->turns, &robust);
        pthread_mutex_init(&shared->hosts, &robust);
        shared->text_used = 1;
    }
    locked hosts(shared->hosts);
    interned.clear();
    first_slot = shared->slots_used;
    if ((shared->slots_used += slot_count()) > most_slots)
        die(format("only %u such GPUs of a machine can be checked; use fewer PEs, or lower "
                   "EMULATED_GPU_PROCESSORS",
                   most_slots / slot_count()));
}

ledger &books()
{
    [[maybe_unused]] static bool opened =
        (open_ledger({nanoseconds(), memfd_create("emulated-gpu-checker", MFD_CLOEXEC)}, true),
         true);
    return *shared;
}

/* The program's innermost line at an address, which is given as FILE+OFFSET. */
std::string line_at(const std::string &address)
{
    size_t plus = address.rfind('+');
    std::string file = address.substr(0, plus), offset = address.substr(plus + 1), line;
    const char *words[] = {"addr2line", "-fie", file.c_str(), offset.c_str(), nullptr};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return "";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int failed =
        posix_spawnp(&child, *words, &actions, nullptr, const_cast<char **>(words), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *answer = fdopen(ends[0], "r");
    for (char name[4096], where[4096]; fscanf(answer, " %4095[^\n] %4095[^\n]", name, where) == 2;)
        if (line.empty() && where[0] != '?' && !strstr(where, ":?") && !is_library_file(where) &&
            !strstr(name, "__device_stub__"))
            line.assign(where, strstr(where, " (") ?: where + strlen(where));
    fclose(answer);
    if (!failed)
        waitpid(child, nullptr, 0);
    return failed ? address : line;
}

bool is_own_gpu(uint32_t slot) { return slot - first_slot < slot_count(); }

bool is_own_block(const actor &who, const record &old)
{
    return old.slot == who.slot && old.time >= who.since;
}

std::string describe(const record &one)
{
    const auto &slot = shared->slots[one.slot];
    std::string who = slot.block < 0 ? "a stream"
                      : one.time >= slot.since
                          ? format("block %ld, thread %u", slot.block, one.rank)
                          : format("thread %u of an earlier block", one.rank);
    return format("\n  %s: %s %s by %s on PE %d", checker::describe(one.site).c_str(),
                  one.reach == plain ? "a" : "an atomic", one.writes ? "write" : "read",
                  who.c_str(), slot.pe);
}

[[noreturn]] void report(const actor &who, const record &now, const record &old)
{
    constexpr char between_pes[] = "put a barrier between them, or a signal that follows the whole "
                                   "of the first, behind a system-wide fence, and a wait for it";
    auto is_proxy = [](const record &one) { return checker::describe(one.site) == proxy_site; };
    bool is_pending = false;
    for (const clock_ptr &pending : who.pending)
        is_pending |= pending && pending->covers(old);
    const char *remedy =
        now.reach != plain && old.reach != plain
            ? "an atomic's scope is too narrow to include the other thread; widen it"
        : is_pending ? "the fence after the wait is missing, or its scope is too narrow"
        : is_proxy(now) || is_proxy(old) ? between_pes
        : is_own_block(who, old)         ? "put __syncthreads() or __syncwarp() between them"
        : is_own_gpu(old.slot)
            ? "order streams with an event, and blocks with a barrier of the grid, or with a flag "
              "and __threadfence() on both sides"
            : between_pes;
    die(format("data race: %s%s%s", remedy, describe(old).c_str(), describe(now).c_str()));
}

void note_in(shadow_cell &in, const actor &who, record now, const access &what)
{
    record *room = nullptr;
    /* The threads of a block may all store the same value. */
    for (record &old : in.records)
        if (what.changes_nothing && old.writes && !(now.bytes & ~old.bytes) &&
            is_own_block(who, old) && old.rank != who.rank && !who.known->covers(old)) {
            old.is_repeated = true;
            return;
        }
    for (record &old : in.records) {
        if (old.bytes & now.bytes) {
            bool same_block = is_own_block(who, old);
            unsigned distance = same_block             ? block_scope
                                : is_own_gpu(old.slot) ? gpu_scope
                                                       : system_scope;
            if (!now.writes && old.writes && old.is_repeated && same_block)
                continue;
            if ((same_block && old.rank == who.rank) || who.known->covers(old)) {
                if ((now.writes || !old.writes) && (now.reach == plain || old.reach != plain))
                    old.bytes &= ~now.bytes;
            } else if (now.reach != plain && old.reach != plain &&
                       std::min(now.reach, old.reach) >= distance) {
                /* A flag that has been seen may afterwards be read plainly. */
                old.bytes &= old.writes ? ~now.bytes : ~0U;
            } else if (now.writes || old.writes) {
                report(who, now, old);
            }
        }
        if (old.bytes && old.time == now.time && old.site == now.site && old.slot == now.slot &&
            old.rank == now.rank && old.writes == now.writes && old.reach == now.reach)
            now.bytes |= old.bytes, old.bytes = 0;
        if (!old.bytes || (!old.writes && (!room || room->bytes)))
            room = &old;
    }
    *(room ?: &in.records[now.rank % 4]) = now;
}

/* The first bucket is the hosts'. */
uint32_t bucket_of(const actor &who, const access_target &at, int level)
{
    if (level == system_scope && at.on_host)
        return 0;
    uint64_t within = level == block_scope ? who.slot + 1 : level == gpu_scope ? ~first_slot : 0;
    return uint32_t(mix(mix(at.identity + within * 0x10001) + at.offset / 4) % (buckets - 1) + 1);
}

/* Shared arrays have small numbers, and only their own block sees them. */
int widest(const access_target &at, scope reach) { return at.identity >> 32 ? reach : block_scope; }
} // namespace

turn::turn()
{
    if (config().check)
        locked::take(&books().turns);
}

turn::~turn()
{
    if (config().check)
        pthread_mutex_unlock(&shared->turns);
}

ledger_handle own_ledger_handle() { return config().check ? (books(), own) : ledger_handle{}; }

bool adopt(int pid, ledger_handle theirs)
{
    if (!config().check || !theirs.created || theirs.created >= own_ledger_handle().created)
        return false;
    /* The old file stays open, as a handle for it may be on its way. */
    theirs.file = open(format("/proc/%d/fd/%d", pid, theirs.file).c_str(), O_RDWR | O_CLOEXEC);
    open_ledger(theirs, false);
    return true;
}

uint32_t slot_of(unsigned index) { return config().check ? (books(), first_slot + index) : index; }

uint32_t occupy(uint32_t slot, int64_t block)
{
    auto &state = shared->slots[slot];
    state.pe = this_pe, state.block = block;
    return state.since = ++state.time;
}

uint32_t tick(uint32_t slot) { return ++shared->slots[slot].time; }

uint32_t intern(const std::string &site)
{
    locked hosts(books().hosts);
    uint32_t &id = interned[site];
    if (!id && shared->text_used + site.size() < sizeof shared->text) {
        id = shared->text_used;
        shared->text_used += uint32_t(site.copy(shared->text + id, site.size()) + 1);
    }
    return id;
}

/* The call's name, and then a line for each of the program's frames. */
uint32_t host_site(const char *call)
{
    if (!config().check)
        return 0;
    /* Another PE may look the line up when this process is gone, so it gets the file's own name. */
    static const char *const program = realpath("/proc/self/exe", nullptr) ?: "";
    void *frames[20];
    std::string callers;
    for (int i = 0, count = backtrace(frames, int(std::size(frames))); i < count; i++) {
        Dl_info info;
        link_map *file;
        if (!dladdr1(frames[i], &info, reinterpret_cast<void **>(&file), RTLD_DL_LINKMAP))
            continue;
        const char *name = strrchr(file->l_name, '/') ?: "";
        if (strstr(name, "libisomem") || strstr(name, "cuda_emulated") || strstr(name, "/libc.so"))
            call = callers.empty() && info.dli_sname && strstr(info.dli_sname, "shmem")
                       ? info.dli_sname
                       : call;
        else
            callers += format("\n%s+%lx", *name ? file->l_name : program,
                              uintptr_t(frames[i]) - file->l_addr - 1);
    }
    return intern(std::string("\n") + call + callers + "\n");
}

std::string describe(uint32_t site)
{
    std::string text = books().text + site, line;
    if (text[0] != '\n')
        return text;
    size_t end = text.find('\n', 1);
    std::string call = text.substr(1, end - 1);
    /* Only the proxy makes a call with none of the program's frames below it. */
    if (end + 1 == text.size())
        return proxy_site;
    for (size_t start; line.empty() && (start = end + 1) < text.size();)
        end = text.find('\n', start), line = line_at(text.substr(start, end - start));
    return (line.empty() ? "host code with no line information" : line) + " (" + call + ")";
}

clock_ptr host_clock()
{
    if (!config().check)
        return nullptr;
    locked hosts(books().hosts);
    return std::make_shared<clock>(shared->all[0].read());
}

void tell_host(const clock_ptr &known)
{
    if (!known)
        return;
    locked hosts(books().hosts);
    clock both = shared->all[0].read();
    both.add(*known);
    shared->all[0].write(both);
}

void note(const actor &who, const access_target &at, const access &what)
{
    /* The host may see such a store, and the checker would not know. */
    if (at.on_host && what.writes && what.reach == system_scope)
        return;
    record now{shared->slots[who.slot].time,
               what.site,
               what.reach,
               who.slot,
               who.rank,
               0,
               what.writes,
               false};
    for (size_t offset = at.offset, end = offset + what.bytes; offset < end;) {
        size_t count = std::min(8 - offset % 8, end - offset);
        now.bytes = ((1U << count) - 1) << offset % 8;
        note_in(at.cells[offset / 8], who, now, what);
        offset += count;
    }
}

void publish(const actor &who, const access_target &at, scope reach)
{
    locked hosts(shared->hosts);
    for (int level = 0; level <= widest(at, reach); level++) {
        release_bucket &target = shared->all[bucket_of(who, at, level)];
        clock both = target.read();
        both.add(*who.released[level].known);
        both.add({uint16_t(who.slot), uint16_t(who.rank / 32), 1U << who.rank % 32,
                  who.released[level].time});
        target.write(both);
    }
}

void observe(actor &who, const access_target &at, scope reach)
{
    locked hosts(shared->hosts);
    for (int level = 0; level <= widest(at, reach); level++) {
        uint32_t index = bucket_of(who, at, level);
        const release_bucket &source = shared->all[index];
        auto &last = who.polled[index % std::size(who.polled)];
        if (!source.version || (last.bucket == index && last.version == source.version))
            continue;
        last = {index, source.version};
        who.pending[level] = join(who.pending[level], std::make_shared<clock>(source.read()));
    }
}

int64_t &last_progress()
{
    static int64_t alone;
    return config().check ? books().progress : alone;
}
} // namespace checker
} // namespace emulator
