/* The compiler behind `oshc++ --emulate`. It runs clang three times on a CUDA file: for the
 * kernels' LLVM code, for the PTX of that, and for the host's code, which carries the PTX. */
#include "program.hpp"
#include "toolkit.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace emulator;
using words = std::vector<std::string>;

namespace
{
std::string home, scratch;

[[noreturn]] void stop(const std::string &text, int status = EXIT_FAILURE)
{
    fprintf(stderr, "oshc++ --emulate: %s\n", text.c_str());
    exit(status);
}

words operator+(words all, const words &more)
{
    all.insert(all.end(), more.begin(), more.end());
    return all;
}

bool starts(const std::string &text, const char *start) { return text.rfind(start, 0) == 0; }

void clang(const words &arguments)
{
    std::vector<const char *> list{getenv("SHMEM_CLANG") ?: "clang"};
    for (const std::string &word : arguments)
        list.push_back(word.c_str());
    list.push_back(nullptr);
    pid_t child;
    int status =
        posix_spawnp(&child, list[0], nullptr, nullptr, const_cast<char **>(list.data()), environ);
    if (status)
        stop(format("cannot run %s: %s; install clang, or name it in SHMEM_CLANG", list[0],
                    strerror(status)),
             127);
    if (waitpid(child, &status, 0) < 0 || status)
        exit(EXIT_FAILURE);
}

std::string temporary(const char *suffix)
{
    if (scratch.empty()) {
        scratch = std::string(getenv("TMPDIR") ?: "/tmp") + "/isomem-XXXXXX";
        if (!mkdtemp(scratch.data()))
            stop(format("cannot make %s: %m", scratch.c_str()));
        atexit([] {
            std::error_code ignored;
            std::filesystem::remove_all(scratch, ignored);
        });
    }
    static unsigned count;
    return format("%s/%u%s", scratch.c_str(), count++, suffix);
}

words read_lines(const std::string &path)
{
    FILE *file = fopen(path.c_str(), "r");
    if (!file)
        stop(format("cannot read %s: %m", path.c_str()));
    words lines;
    char *line = nullptr;
    for (size_t room = 0; getline(&line, &room, file) > 0;)
        lines.emplace_back(line);
    free(line), fclose(file);
    return lines;
}

std::string write_lines(const std::string &path, const words &lines)
{
    std::string text;
    for (const std::string &line : lines)
        text += line;
    FILE *file = fopen(path.c_str(), "w");
    if (!file || fputs(text.c_str(), file) < 0 || fclose(file))
        stop(format("cannot write %s: %m", path.c_str()));
    return text;
}

/* A field of a node of LLVM's metadata, without its quotes. */
std::string field(const std::string &node, const std::string &name)
{
    size_t start = std::min(node.find("(" + name + ": "), node.find(" " + name + ": "));
    if (start == std::string::npos)
        return "";
    start += name.size() + 3;
    bool quoted = node[start] == '"';
    start += quoted;
    return node.substr(start, node.find_first_of(quoted ? "\"" : ",)", start) - start);
}

/* The innermost of the program's lines into which a location was inlined, and the call there. */
std::string site_of(std::map<std::string, std::string> &nodes, const std::string &location)
{
    std::string callee;
    for (const std::string *at = &location; !at->empty(); at = &nodes[field(*at, "inlinedAt")]) {
        const std::string *scope = &nodes[field(*at, "scope")];
        const std::string &file = nodes[field(*scope, "file")];
        std::string name = field(file, "filename");
        if (!is_library_file(starts(name, "/") ? name : field(file, "directory") + "/" + name))
            return field(*at, "line") == "0"
                       ? "?"
                       : name.append(":").append(field(*at, "line")).append(callee);
        while (scope->find("!DILexicalBlock") != std::string::npos)
            scope = &nodes[field(*scope, "scope")];
        name = field(*scope, "name");
        callee = starts(name, "operator") ? "" : " (" + name.substr(0, name.find('<')) + ")";
    }
    return "";
}

/* PTX keeps only the innermost line, which is mostly in a header. So each line becomes a million
 * plus the index of its site, and the result is the table of those. */
words number_sites(words &code)
{
    std::map<std::string, std::string> nodes;
    for (const std::string &line : code)
        if (line[0] == '!')
            nodes[line.substr(0, line.find(' '))] = line;
    std::map<std::string, size_t> numbers{{"", 0}};
    words table;
    for (std::string &line : code) {
        size_t at = line[0] == '!' ? line.find("!DILocation(line: ") : std::string::npos;
        std::string site = at == std::string::npos ? "?" : site_of(nodes, line);
        if (site == "?")
            continue;
        if (numbers.emplace(site, numbers.size()).second)
            table.push_back(".site " + site + "\n");
        at += strlen("!DILocation(line: ");
        line.replace(at, line.find(',', at) - at, std::to_string(1000000 + numbers[site]));
    }
    return table;
}

/* clang's back end has no instructions for these, so they become calls. */
void call_libm(words &code)
{
    for (std::string &line : code)
        for (size_t at; (at = line.find("@llvm.")) != std::string::npos;) {
            size_t dot = line.find('.', at + 6);
            std::string name = line.substr(at + 6, dot - at - 6);
            if (opcode{{name}}.pick({"exp", "exp2", "log", "log2", "log10", "sin", "cos", "pow"}) <
                0)
                break;
            line.replace(at, dot + 4 - at,
                         "@isomem_libm_" + name + (line[dot + 2] == '3' ? "f" : ""));
        }
}

/* The path that leads nowhere keeps clang from looking for a toolkit, and the version chooses how
 * <<<...>>> is translated. Our header has its full path, so a toolkit's cannot stand in for it. */
words cuda_options()
{
    return {"-x",
            "cuda",
            "-std=c++17",
            "--cuda-path=/dev/null",
            "-nocudainc",
            "-nocudalib",
            "--cuda-gpu-arch=sm_80",
            "-D__CUDACC__",
            "-include",
            home + "/include/cuda_runtime.h",
            "-gline-tables-only",
            "-Qunused-arguments",
            "-Xclang",
            "-target-sdk-version=11.5"};
}

void compile_kernels(const std::string &source, const words &options, const std::string &ptx)
{
    std::string llvm = temporary(".ll");
    /* Code that is merged from two lines would have neither. */
    clang(cuda_options() + options +
          words{"--cuda-device-only", "-O2", "-gline-tables-only", "-S", "-emit-llvm", "-mllvm",
                "-simplifycfg-sink-common=false", "-mllvm", "-simplifycfg-hoist-common=false",
                source, "-o", llvm});
    words code = read_lines(llvm), sites = number_sites(code);
    call_libm(code);
    write_lines(llvm, code);
    clang({"-cc1", "-triple", "nvptx64-nvidia-cuda", "-target-cpu", "sm_80", "-target-feature",
           "+ptx70", "-O2", "-disable-llvm-passes", "-mllvm", "-enable-tail-merge=false", "-S",
           llvm, "-o", ptx});
    std::string text = write_lines(ptx, sites + read_lines(ptx));
    try {
        ptx_module checked(text.c_str());
    } catch (const error &refusal) {
        unlink(ptx.c_str());
        stop(refusal.text);
    }
}

void compile(const std::string &source, const words &options, const std::string &object)
{
    std::string ptx = temporary(".ptx");
    compile_kernels(source, options, ptx);
    clang(cuda_options() + options +
          words{"--cuda-host-only", "-fno-optimize-sibling-calls", "-Xclang",
                "-fcuda-include-gpubinary", "-Xclang", ptx, "-c", source, "-o", object});
}

/* Our headers come first, and a toolkit's are refused wherever clang would find them. */
words header_options(const words &options)
{
    std::string own = home + "/include";
    words all{"-I", own}, overlay = hide_toolkit(options, own, own + "/emulator/outside.h");
    if (overlay.empty())
        return all;
    std::string path = temporary(".yaml");
    write_lines(path, overlay);
    return all + words{"-ivfsoverlay", path};
}

struct command {
    words options, line; /* the second also has the inputs, in order */
    std::vector<size_t> cuda_files;
    std::string output, stage;
    size_t inputs = 0;
};

/* These two list nvcc's options that choose a GPU, or that clang has no need of. */
bool is_dropped_with_value(const opcode &option)
{
    return option.pick({"-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode",
                        "--generate-code", "-ccbin", "-maxrregcount", "--maxrregcount", "-Xptxas",
                        "--ptxas-options"}) >= 0;
}

bool is_dropped(const opcode &option)
{
    return is_dropped_with_value(option) ||
           option.pick({"-rdc", "-G", "-lineinfo", "--generate-line-info", "-lcudart",
                        "-lcudart_static", "-lcuda", "-use_fast_math", "--use_fast_math",
                        "--expt-relaxed-constexpr", "--expt-extended-lambda",
                        "--extended-lambda"}) >= 0;
}

command parse(char **argv)
{
    command all;
    bool is_cuda = false;
    while (*argv) {
        std::string word = *argv++;
        opcode option{{word.substr(0, word.find('='))}};
        bool has_value = is_dropped_with_value(option) ||
                         option.pick({"-o", "-x", "-I", "-D", "-U", "-L", "-l", "-include",
                                      "-isystem", "-idirafter", "-iquote", "-MF", "-MT", "-Xlinker",
                                      "-Xclang", "-Xcompiler"}) >= 0;
        std::string value = !has_value                ? ""
                            : word != option.parts[0] ? word.substr(word.find('=') + 1)
                            : *argv                   ? *argv++
                                                      : "";
        words kept = has_value ? words{option.parts[0], value} : words{word};
        if (option.pick({"-rdc", "-dc", "-dlink"}) >= 0 && word != "-rdc=false")
            stop(word + ": a kernel's code must all be in its own file");
        if (is_dropped(option))
            continue;
        if (option.has("-Xcompiler")) {
            kept.clear();
            for (char *part, *rest = value.data(); (part = strsep(&rest, ","));)
                kept.emplace_back(part);
        }
        if (word == "-o") {
            all.output = value;
        } else if (word == "-c" || word == "-ptx") {
            all.stage = word;
        } else if (word == "-x") {
            is_cuda = value == "cu" || value == "cuda";
            all.line = all.line + words{"-x", is_cuda ? "none" : value};
        } else if (word[0] == '-') {
            all.options = all.options + kept, all.line = all.line + kept;
        } else {
            if (is_cuda || (word.size() > 3 && word.substr(word.size() - 3) == ".cu"))
                all.cuda_files.push_back(all.line.size());
            all.line.push_back(word), all.inputs++;
        }
    }
    return all;
}
} // namespace

int main(int, char **argv)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        stop(format("cannot find its own file: %m"));
    home.assign(self, strrchr(self, '/'));
    command all = parse(argv + 1);
    words headers = header_options(all.options), options = headers + all.options;
    if (!all.cuda_files.empty() &&
        opcode{all.options}.pick({"-E", "-S", "-M", "-MM", "-fsyntax-only"}) >= 0)
        stop("a CUDA file can only be compiled whole, or with -c or -ptx");
    if (!all.stage.empty() && !all.cuda_files.empty()) {
        if (all.inputs > 1)
            stop("with " + all.stage + ", give one file at a time");
        std::string source = all.line[all.cuda_files[0]],
                    name = source.substr(source.rfind('/') + 1);
        name = name.substr(0, name.rfind('.')) + (all.stage == "-c" ? ".o" : ".ptx");
        (all.stage == "-c" ? compile : compile_kernels)(source, options,
                                                        all.output.empty() ? name : all.output);
        return EXIT_SUCCESS;
    }
    for (size_t index : all.cuda_files) {
        std::string object = temporary(".o");
        compile(all.line[index], options, object);
        all.line[index] = object;
    }
    words rest{"-Qunused-arguments"};
    if (!all.output.empty())
        rest = rest + words{"-o", all.output};
    /* The library chooses the emulated GPU if the emulator is in the process. */
    if (all.stage.empty() && all.inputs)
        rest = rest + words{"-L" + home,         "-Xlinker",
                            "-rpath=" + home,    "-Wl,--push-state,--no-as-needed",
                            "-lisomem_emulator", "-Wl,--pop-state",
                            "-lstdc++",          "-lm"};
    else if (all.inputs)
        rest.push_back(all.stage);
    clang(headers + words{"-gline-tables-only"} + all.line + rest);
}
