/* Finds the toolkit's headers by their names, and opens none. Packages put them among the system's
 * own, as in /usr/include, so their folders cannot just be left out of the search. */
#include "toolkit.hpp"

#include "base.hpp"

#include <filesystem>
#include <fnmatch.h>
#include <set>

namespace emulator
{
namespace fs = std::filesystem;
using words = std::vector<std::string>;

/* For a file or a folder that lies beside the toolkit's cuda_runtime_api.h. */
static bool is_toolkits(const std::string &name)
{
    constexpr char patterns[] =
        "builtin_types.h cccl channel_descriptor.h common_functions.h cooperative_groups* crt cub "
        "cublas* cuComplex.h cuda* cudnn* cufft* cufile* cupti* curand* cusolver* cusparse* "
        "device_*functions.* device_launch_parameters.h device_types.h driver_functions.h "
        "driver_types.h fatbinary* generated_*_meta.h host_config.h host_defines.h library_types.h "
        "math_constants.h math_functions.h mma.h nccl* npp* nv nv_decode.h nv[A-Z]* nvblas.h "
        "nvfunctional nvjpeg* nvml.h nvperf_* nvrtc.h nvtx* nvvm.h Openacc Openmp sm_[0-9]* "
        "surface_*functions.h surface_types.h texture_*functions.h texture_types.h thrust "
        "vector_functions.* vector_types.h";
    std::string list = patterns;
    for (char *pattern, *rest = list.data(); (pattern = strsep(&rest, " "));)
        if (!fnmatch(pattern, name.c_str(), 0))
            return true;
    return false;
}

static std::set<fs::path> searched_folders(const words &options)
{
    words all{"/usr/local/include", "/usr/include"};
    for (const char *variable : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}) {
        std::string list = getenv(variable) ?: "";
        for (char *part, *rest = list.data(); !list.empty() && (part = strsep(&rest, ":"));)
            all.emplace_back(*part ? part : ".");
    }
    for (size_t i = 0; i < options.size(); i++)
        for (std::string flag : {"-I", "-isystem", "-idirafter", "-iquote"})
            if (options[i].rfind(flag, 0) == 0)
                all.push_back(options[i] == flag && i + 1 < options.size()
                                  ? options[i + 1]
                                  : options[i].substr(flag.size()));
    /* clang takes the working folder's name from PWD, if that is right. */
    std::error_code failed;
    const char *named = getenv("PWD");
    fs::path here = named && fs::equivalent(named, ".", failed) ? named : fs::current_path(failed);
    std::set<fs::path> folders;
    for (const std::string &folder : all)
        folders.insert(here / folder);
    return folders;
}

static std::string in_quotes(const std::string &text)
{
    std::string result = "\"";
    for (char letter : text)
        result += letter == '"' || letter == '\\' || (letter > 0 && letter < ' ')
                      ? format("\\x%02x", letter)
                      : std::string(1, letter);
    return result + '"';
}

/* Adds the overlay's entry for a file, or for a folder and all that is in it. */
static void hide(const fs::path &path, const std::string &name, const std::string &refusal,
                 bool has_others, words &lines)
{
    std::error_code failed;
    lines.push_back("{name: " + in_quotes(name));
    if (!fs::is_directory(path, failed)) {
        lines.push_back(", type: file, external-contents: " + in_quotes(refusal) + "},\n");
        return;
    }
    lines.emplace_back(", type: directory, contents: [\n");
    for (const fs::path &entry : fs::directory_iterator(path, failed))
        if (!has_others || is_toolkits(entry.filename()))
            hide(entry, entry.filename(), refusal, false, lines);
    lines.emplace_back("]},\n");
}

words hide_toolkit(const words &options, const std::string &own_headers, const std::string &refusal)
{
    words lines;
    for (const fs::path &folder : searched_folders(options)) {
        std::error_code failed;
        /* Since CUDA 13, Thrust, CUB and libcu++ are in a folder of their own. */
        bool is_cccl = fs::canonical(folder, failed).filename() == "cccl";
        if (fs::exists(folder / (is_cccl ? ".." : ".") / "cuda_runtime_api.h", failed) &&
            !fs::equivalent(folder, own_headers, failed))
            hide(folder, folder.lexically_normal(), refusal, true, lines);
    }
    if (!lines.empty()) {
        lines.insert(lines.begin(), "{version: 0, use-external-names: false, roots: [\n");
        lines.emplace_back("]}\n");
    }
    return lines;
}
} // namespace emulator
