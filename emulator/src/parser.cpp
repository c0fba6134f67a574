/* Reads the PTX that clang writes, with the table of sites that our compiler adds. */
#include "program.hpp"

#include <algorithm>
#include <set>

namespace emulator
{
bool opcode::has(const char *part) const
{
    return std::find(parts.begin(), parts.end(), part) != parts.end();
}

int opcode::pick(std::initializer_list<const char *> choices) const
{
    for (const char *const &choice : choices)
        if (has(choice))
            return int(&choice - choices.begin());
    return -1;
}

namespace
{
/* Lines from this one on stand for sites. */
constexpr uint64_t first_site_line = 1000000;
/* Keeps a variable's overrun from landing in the next. */
constexpr size_t variable_gap = 64;

struct symbol {
    enum { in_register, in_frame, in_shared, in_image } where;
    uint32_t value, bytes;
};

struct declaration {
    std::string name;
    uint32_t alignment = 1, unit = 1, bytes = 0;
};

/* A virtual register's first and last instruction. */
struct lifetime {
    size_t first = SIZE_MAX, last = 0;
    bool starts_written = false;
};

uint32_t place(uint32_t &used, const declaration &variable)
{
    uint32_t offset = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
    used = offset + variable.bytes;
    return offset;
}

class parser
{
    ptx_module &made;
    const char *at;
    std::string token;
    std::vector<std::map<std::string, symbol>> scopes{1};
    uint32_t site = 0;

    /* These belong to the function that is being read. */
    function *current = nullptr;
    std::vector<lifetime> lifetimes;
    std::map<std::string, size_t> labels;
    std::vector<std::pair<size_t, std::string>> jumps;
    std::vector<std::pair<size_t, unsigned>> in_image;

    [[noreturn]] void refuse(const std::string &what) const
    {
        std::string where = site < made.sites.size() && site ? made.sites[site] + ": " : "";
        fail(cudaErrorInvalidPtx, "%s%s is outside what the emulated GPU runs", where.c_str(),
             what.c_str());
    }

    static bool is_word(char letter)
    {
        return isalnum(letter) || (letter && strchr("_$%.", letter));
    }

    std::string next()
    {
        std::string old = std::move(token);
        while (*(at += strspn(at, " \t\r\n")) == '/' && at[1] == '/')
            at += strcspn(at, "\n");
        const char *start = at;
        while (is_word(*at))
            at++;
        at += at == start && *at;
        token.assign(start, at);
        if (token.empty() && old.empty())
            refuse("text that ends early");
        return old;
    }

    bool take(const char *word) { return token == word && (next(), true); }

    void expect(const char *word)
    {
        if (!take(word))
            refuse("\"" + token + "\" in place of \"" + word + "\"");
    }

    void skip_line()
    {
        at += strcspn(at, "\n");
        next();
    }

    uint64_t number()
    {
        bool negative = take("-");
        if (!isdigit(token[0]))
            refuse("the name \"" + token + "\"");
        std::string text = next();
        bool is_float = text.size() > 2 && strchr("fdFD", text[1]);
        char *end;
        uint64_t value = strtoull(text.c_str() + 2 * is_float, &end, is_float ? 16 : 0);
        if (*end && *end != 'U')
            refuse("the number " + text);
        return negative ? 0 - value : value;
    }

    declaration declare()
    {
        declaration variable;
        for (; token[0] == '.'; next())
            if (take(".align"))
                variable.alignment = uint32_t(number()), at -= token.size();
            else if (isdigit(token[2]))
                variable.unit = uint32_t(strtoul(&token[2], nullptr, 10) / 8);
        variable.alignment = std::max(variable.alignment, variable.unit);
        variable.name = next();
        variable.bytes = variable.unit;
        while (take("[")) {
            variable.bytes *= token == "]" ? 0 : uint32_t(number());
            expect("]");
        }
        return variable;
    }

    const symbol *find(const std::string &name) const
    {
        for (size_t i = scopes.size(); i--;)
            if (auto found = scopes[i].find(name); found != scopes[i].end())
                return &found->second;
        return nullptr;
    }

    void initial_value(size_t offset, uint32_t unit)
    {
        bool wrapped = take("generic") && take("(");
        uint64_t value;
        if (const symbol *target = find(token)) {
            value = target->value;
            made.words_to_relocate.push_back(offset);
            next();
        } else if (made.functions.count(token)) {
            value = uint64_t(&made.functions[next()]);
        } else {
            value = number();
        }
        if (wrapped)
            expect(")");
        value += take("+") ? number() : 0;
        memcpy(&made.image.at(offset + unit - 1) - (unit - 1), &value, unit);
    }

    void global_variable()
    {
        declaration variable = declare();
        auto used = uint32_t(made.image.size());
        uint32_t offset = place(used, variable);
        made.image.resize((used + variable_gap) / 8 * 8);
        made.variables[variable.name] = {offset, variable.bytes};
        scopes[0][variable.name] = {symbol::in_image, offset, variable.bytes};
        if (take("=")) {
            take("{");
            do
                initial_value(offset, variable.unit), offset += variable.unit;
            while (take(","));
            take("}");
        }
        expect(";");
    }

    void shared_variable()
    {
        declaration variable = declare();
        uint32_t array = variable.bytes ? uint32_t(made.array_bytes.size()) : dynamic_array;
        if (variable.bytes)
            made.array_bytes.push_back(variable.bytes);
        scopes.back()[variable.name] = {symbol::in_shared, array, variable.bytes};
        expect(";");
    }

    extent frame_variable()
    {
        declaration variable = declare();
        uint32_t offset = place(current->frame_bytes, variable);
        scopes.back()[variable.name] = {symbol::in_frame, offset, variable.bytes};
        return {offset, variable.bytes};
    }

    void add_register(const std::string &name)
    {
        scopes.back()[name] = {symbol::in_register, uint32_t(lifetimes.size()), 0};
        lifetimes.emplace_back();
    }

    void registers()
    {
        while (token[0] == '.')
            next();
        do {
            std::string name = next();
            if (!take("<")) {
                add_register(name);
                continue;
            }
            for (uint64_t i = 0, count = number(); i < count; i++)
                add_register(name + std::to_string(i));
            expect(">");
        } while (take(","));
        expect(";");
    }

    void use(uint32_t reg, bool writes)
    {
        lifetime &life = lifetimes[reg];
        size_t here = current->code.size();
        if (life.first >= here)
            life.starts_written = writes, life.first = here;
        life.last = here;
    }

    void operand(instruction &step, bool writes)
    {
        unsigned i = step.count++;
        if (i == std::size(step.reg))
            refuse("an instruction with so many operands");
        if (take("_")) {
            step.reg[i] = sink_register;
        } else if (const symbol *found = find(token)) {
            next();
            if (found->where == symbol::in_register)
                use(step.reg[i] = found->value, writes);
            else
                step.add[i] = found->value;
            if (found->where == symbol::in_frame)
                step.reg[i] = frame_register;
            if (found->where == symbol::in_image)
                in_image.emplace_back(current->code.size(), i);
            if (found->where == symbol::in_shared)
                step.add[i] <<= shared_offset_bits, current->arrays.push_back(found->value);
        } else if (made.functions.count(token)) {
            current->callees.push_back(&made.functions[next()]);
            step.add[i] = uint64_t(current->callees.back());
        } else if (decode_special(token, step)) {
            next();
        } else {
            step.add[i] = number();
        }
        step.add[i] += take("+") ? number() : 0;
    }

    void operands(instruction &step, bool first_is_written)
    {
        for (bool writes = first_is_written; token != ";"; writes = false, take(",")) {
            bool is_address = take("["), is_list = take("{");
            do
                operand(step, writes && !is_address);
            while (is_list ? take(",") : take("|"));
            if (is_address || is_list)
                expect(is_list ? "}" : "]");
            if (writes && is_list)
                step.mode = 1;
        }
    }

    extent frame_name()
    {
        const symbol *found = find(token);
        if (!found || found->where != symbol::in_frame)
            refuse("the argument \"" + token + "\"");
        next();
        return {found->value, found->bytes};
    }

    void call_operands(instruction &step)
    {
        call &record = made.calls.emplace_back();
        if (take("("))
            record.result = frame_name(), expect(")"), expect(",");
        step.run = run_call;
        if (made.functions.count(token) || find(token))
            operand(step, false);
        else if (std::string name = next(); !decode_builtin(name, step))
            refuse("the function " + name);
        if (take(",") && take("("))
            while (!take(")"))
                record.arguments.push_back(frame_name()), take(",");
        while (token != ";")
            next();
        step.add[1] = uint64_t(&record);
    }

    /* A branch goes if its first operand differs from its mode. */
    void branch(const std::string &label, uint32_t guard, bool if_false)
    {
        use(guard, false);
        jumps.emplace_back(current->code.size(), label);
        current->code.push_back({run_branch, site, if_false, 1, plain, false, false, {guard}, {}});
    }

    void statement(std::string word)
    {
        uint32_t guard = zero_register;
        bool negated = true;
        if (word == "@") {
            negated = take("!");
            if (!find(token))
                refuse("the predicate " + token);
            guard = find(next())->value;
            word = next();
        }
        opcode op;
        for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1)
            end = word.find('.', start), op.parts.push_back(word.substr(start, end - start));
        if (op.parts[0] == "bra")
            return branch(next(), guard, negated), expect(";");
        std::string after = " " + std::to_string(current->code.size());
        if (guard)
            branch(after, guard, !negated);
        instruction step{nullptr, site, 0, 0, plain, false, false, {}, {}};
        if (op.parts[0] == "call")
            call_operands(step);
        else
            operands(step, op.pick({"bar", "barrier", "nanosleep"}) < 0);
        for (auto decode : {decode_arithmetic, decode_access, decode_control})
            step.run = step.run ?: decode(op, step);
        if (!step.run)
            refuse("the instruction " + word);
        expect(";");
        current->code.push_back(step);
        if (guard)
            labels[after] = current->code.size();
    }

    /* A register that is not confined to one basic block lives through each loop that it meets. */
    void stretch_lifetimes()
    {
        size_t count = current->code.size();
        std::vector<size_t> block(count + 1), from(count), to(count);
        for (const auto &label : labels)
            block[label.second] = 1;
        for (const auto &[source, label] : jumps) {
            block[source + 1] = 1;
            to[labels[label]] = std::max(to[labels[label]], source);
        }
        for (size_t i = 0, start = 0, end = 0; i < count; i++) {
            block[i + 1] += block[i];
            start = i > end ? i : start;
            end = std::max({end, i, to[i]});
            from[i] = start, to[start] = end;
        }
        for (lifetime &life : lifetimes)
            if (life.first < count &&
                (!life.starts_written || block[life.first] != block[life.last]))
                life.first = from[life.first], life.last = to[from[life.last]];
    }

    /* Thousands of threads each have a copy, so registers are reused. */
    void assign_registers()
    {
        std::multimap<size_t, uint32_t> waiting, busy;
        std::vector<uint32_t> assigned{zero_register, frame_register, sink_register};
        assigned.resize(lifetimes.size());
        for (uint32_t reg = fixed_registers; reg < lifetimes.size(); reg++)
            if (lifetimes[reg].first != SIZE_MAX)
                waiting.emplace(lifetimes[reg].first, reg);
        current->registers = fixed_registers;
        for (auto [first, reg] : waiting) {
            bool reuses = !busy.empty() && busy.begin()->first < first;
            assigned[reg] = reuses ? busy.begin()->second : current->registers++;
            if (reuses)
                busy.erase(busy.begin());
            busy.emplace(lifetimes[reg].last, assigned[reg]);
        }
        for (instruction &step : current->code)
            for (uint32_t &reg : step.reg)
                reg = assigned[reg];
    }

    void body()
    {
        lifetimes.assign(fixed_registers, {});
        labels.clear(), jumps.clear(), in_image.clear();
        for (size_t depth = scopes.size(); scopes.size() >= depth;) {
            std::string word = next();
            if (word == "{") {
                scopes.emplace_back();
            } else if (word == "}") {
                scopes.pop_back();
            } else if (word == ".loc") {
                uint64_t line = (next(), number());
                site = line >= first_site_line ? uint32_t(line - first_site_line) : site;
                next();
            } else if (word == ".reg") {
                registers();
            } else if (word == ".local" || word == ".param") {
                frame_variable(), expect(";");
            } else if (word == ".shared") {
                shared_variable();
            } else if (word == ".pragma" || word == ".callprototype") {
                while (next() != ";") {}
            } else if (take(":")) {
                labels[word] = current->code.size();
            } else if (word != ";") {
                statement(word);
            }
        }
        instruction end{};
        end.run = decode_control({{"trap"}}, end);
        current->code.push_back(end);
        for (const auto &[source, label] : jumps) {
            if (!labels.count(label))
                refuse("the label " + label);
            current->code[source].add[1] = uint64_t(&current->code[labels[label]]);
        }
        for (auto [index, i] : in_image)
            made.operands_to_relocate.push_back(&current->code[index].add[i]);
        stretch_lifetimes();
        assign_registers();
    }

    void function_definition(bool is_kernel, bool is_extern)
    {
        function header{};
        current = &header, site = 0;
        scopes.emplace_back();
        if (take("("))
            header.result = frame_variable(), expect(")");
        header.name = next(), header.home = &made, header.is_kernel = is_kernel;
        if (take("("))
            while (!take(")"))
                header.parameters.push_back(frame_variable()), take(",");
        while (token != ";" && token != "{")
            if (next() == ".maxntid")
                for (header.most_threads = uint32_t(number()); take(",");)
                    header.most_threads *= uint32_t(number());
        if (!is_extern)
            current = &(made.functions[header.name] = header);
        if (next() == "{")
            body();
        else
            scopes.pop_back();
        current = nullptr;
    }

public:
    parser(ptx_module &target, const char *ptx) : made(target), at(ptx), token(" ") {}

    void read()
    {
        next();
        for (bool is_extern = false; !token.empty();) {
            if (token == ".site")
                made.sites.emplace_back(at + 1, strcspn(at + 1, "\n"));
            if (token == ".site" || token == ".version" || token == ".target" || token == ".file" ||
                token == ".address_size" || token == ".section") {
                bool has_braces = token == ".section";
                at += has_braces ? strcspn(at, "}") : 0;
                skip_line();
                continue;
            }
            std::string word = next();
            if (word == ".entry" || word == ".func")
                function_definition(word == ".entry", is_extern);
            else if (word == ".shared")
                shared_variable();
            else if (word == ".global" || word == ".const")
                global_variable();
            else if (word != ".visible" && word != ".weak" && word != ".extern")
                refuse("the directive " + word);
            is_extern = word == ".extern";
        }
    }
};

void collect_arrays(const function &from, std::set<const function *> &seen,
                    std::set<uint32_t> &arrays)
{
    if (!seen.insert(&from).second)
        return;
    arrays.insert(from.arrays.begin(), from.arrays.end());
    for (const function *callee : from.callees)
        collect_arrays(*callee, seen, arrays);
}
} // namespace

ptx_module::ptx_module(const char *ptx)
{
    parser(*this, ptx).read();
    for (auto &[name, each] : functions) {
        std::set<const function *> seen;
        std::set<uint32_t> arrays;
        collect_arrays(each, seen, arrays);
        for (uint32_t array : arrays)
            each.shared_bytes += array_bytes[array];
    }
}

void ptx_module::relocate(uint64_t address)
{
    base = address;
    for (uint64_t *operand : operands_to_relocate)
        *operand += address;
    for (size_t offset : words_to_relocate)
        *reinterpret_cast<uint64_t *>(&image[offset]) += address;
}
} // namespace emulator
