"""manuals.py KIND VERSION PROGRAM: prints a man page or a completion script for the program.

It reads the program's --help, which comes from the option tables, so the two cannot disagree.
"""
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HELP_COLUMN = 32
TAKES_PATH = re.compile(r"FILE|PATH|DIR|^F$")


@dataclass
class Option:
    names: list[str]
    value: str
    help: str

    def is_optional(self) -> bool:
        return re.fullmatch(r"\[[^]]*]", self.value) is not None

    def choices(self) -> list[str]:
        """The literal words of a value such as "dwarf[,BYTES]|fp|none"."""
        text = self.value[1:-1] if self.is_optional() else self.value
        words = [re.sub(r"\[.*", "", word) for word in text.split("|")]
        return [word for word in words if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", word)]


@dataclass
class Help:
    name: str
    usage: str
    summary: str = ""
    groups: dict[str, list[Option]] = field(default_factory=dict)
    commands: list["Help"] = field(default_factory=list)

    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group]


def parse_option(line: str) -> Option:
    has_help = line[HELP_COLUMN - 2:HELP_COLUMN] == "  "
    head = line[:HELP_COLUMN] if has_help else line
    found = re.fullmatch(r"(-[^ ,]+(?:, -[^ ,]+)*) ?(.*)", head.strip())
    if not found:
        raise ValueError(f"not an option: {line!r}")
    return Option(found[1].split(", "), found[2], line[len(head):])


def read_help(program: str, *command: str) -> Help:
    lines = subprocess.run([program, *command, "--help"], check=True, capture_output=True,
                           text=True).stdout.splitlines()
    page = Help(command[0] if command else Path(program).name, lines[0].removeprefix("Usage: "))
    title = ""
    for line in lines[1:]:
        if re.fullmatch(r"\S.*:", line):
            title = line[:-1]
        elif line.startswith("  -"):
            page.groups.setdefault(title or "Options", []).append(parse_option(line))
        elif line.startswith(" " * HELP_COLUMN):
            option = page.groups[title or "Options"][-1]
            option.help = f"{option.help} {line.strip()}".strip()
        elif title == "Commands" and line.startswith("  "):
            page.commands.append(read_help(program, line.split()[0]))
        elif not title and not page.groups:
            page.summary = f"{page.summary} {line.strip()}".strip()
    return page


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return rf"\&{escaped}" if escaped.startswith(".") else escaped


def man_options(page: Help) -> list[str]:
    lines = []
    for title, options in page.groups.items():
        if len(page.groups) > 1:
            lines += [".PP", rf"\fI{roff(title)}\fR"]
        for option in options:
            names = ", ".join(rf"\fB{roff(name)}\fR" for name in option.names)
            value = rf" \fI{roff(option.value)}\fR" if option.value else ""
            lines += [".TP", names + value, roff(option.help)]
    return lines


def man_page(page: Help, version: str) -> list[str]:
    """The generated sections go into the page's template, which has the prose."""
    template = next(Path(__file__).parent.glob(f"man/{page.name}.?.in")).read_text()
    commands = []
    for command in page.commands:
        commands += [f".SS {roff(command.usage)}", roff(command.summary), *man_options(command)]
    for name, text in {"version": version, "usage": roff(page.usage),
                       "options": "\n".join(man_options(page)),
                       "commands": "\n".join(commands)}.items():
        template = template.replace(f"@{name}@", text)
    return template.splitlines()


def bash_case(page: Help, options: list[Option]) -> list[str]:
    def words(some: list[str]) -> str:
        return shlex.quote(" ".join(some))

    lines = [f"\t\twords={words([name for option in options for name in option.names])}",
             "\t\tcase $previous in"]
    for option in options:
        names = "|".join(option.names)
        if option.choices() and not option.is_optional():
            lines.append(f"\t\t{names}) values={words(option.choices())} ;;")
        elif option.value and not option.is_optional():
            lines.append(f"\t\t{names}) return ;;")
    commands = [command.name for command in page.commands]
    return [*lines, "\t\tesac", f"\t\toperands={words(commands)}", "\t\t;;"]


def bash_completion(page: Help) -> list[str]:
    function = "_" + page.name.replace("-", "_")
    valued = "|".join(name for option in page.options() if option.value for name in option.names)
    cases = []
    for command in page.commands:
        cases += [f"\t{command.name})", *bash_case(command, command.options() + page.options())]
    cases += ["\t*)", *bash_case(page, page.options())]
    return f"""# Bash completion for {page.name}. With no match, bash offers file names.
{function}() {{
\tlocal current=$2 previous=$3 command= words= values= operands= typed i
\t# COMP_WORDS would split an address at its colons.
\tread -ra typed <<<"${{COMP_LINE:0:COMP_POINT}}."
\tfor ((i = 1; i < ${{#typed[@]}} - 1; i++)); do
\t\tcase ${{typed[i]}} in
\t\t--) return ;;
\t\t{valued}) ((i++)) ;;
\t\t{"|".join(command.name for command in page.commands) or "''"})
\t\t\tcommand=${{command:-${{typed[i]}}}} ;;
\t\tesac
\tdone
\tcase $command in
{chr(10).join(cases)}
\tesac
\t[[ $current == -* ]] || words=$operands
\tmapfile -t COMPREPLY < <(compgen -W "${{values:-$words}}" -- "$current")
}}
complete -o default -F {function} {page.name}""".splitlines()


def zsh_escape(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text)


def zsh_arguments(options: list[Option], *rest: str) -> str:
    specs = []
    for option in options:
        if option.choices():
            action = f"({' '.join(option.choices())})"
        elif TAKES_PATH.search(option.value):
            action = "_files -/" if option.value == "DIR" else "_files"
        else:
            action = " "
        colons = "::" if option.is_optional() else ":"
        value = f"{colons}{zsh_escape(option.value)}:{action}" if option.value else ""
        specs += [f"*{name}[{zsh_escape(option.help)}]{value}" for name in option.names]
    return " \\\n\t".join(["_arguments -S -C", *map(shlex.quote, [*specs, *rest])])


def zsh_completion(page: Help) -> list[str]:
    lines = [f"#compdef {page.name}", "local curcontext=$curcontext state state_descr line",
             "typeset -A opt_args"]
    if not page.commands:
        return [*lines, zsh_arguments(page.options())]
    described = [shlex.quote(f"{command.name}:{command.summary}") for command in page.commands]
    lines += [zsh_arguments(page.options(), "1: :->command", "*:: :->arguments") + " && return",
              "if [[ $state == command ]]; then",
              f"\tlocal -a names=({' '.join(described)})",
              "\t_describe command names", "\treturn", "fi", "case $words[1] in"]
    for command in page.commands:
        rest = "*::command:_normal" if "COMMAND" in command.usage.upper() else "*:file:_files"
        lines += [f"{command.name})", zsh_arguments(command.options() + page.options(), rest), ";;"]
    return [*lines, "esac"]


def main(kind: str, version: str, program: str) -> None:
    page = read_help(str(Path(program).resolve()))
    if kind == "man":
        lines = man_page(page, version)
    else:
        lines = bash_completion(page) if kind == "bash" else zsh_completion(page)
    print(*lines, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
