"""Writes code, prose and conversations from Python's own library, as three files of JSON Lines."""

import ast
import json
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

LIBRARY = Path(sysconfig.get_path("stdlib"))
LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}


def rows_of(module: Path) -> Iterator[tuple[str, dict]]:
    """Each row, with the name of its file. The code loses its docstrings, which become the prose."""
    tree, prose = ast.parse(module.read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (words := ast.get_docstring(node)):
            node.body[:] = node.body[1:] or [ast.Pass()]
            prose.append(words)
            if isinstance(node, ast.FunctionDef) and len(answer := " ".join(words.split("\n\n")[0].split())) < 120:
                turns = [("user", f"What does {node.name} do?"), ("assistant", answer)]
                yield "chats", {"messages": [{"role": role, "content": said} for role, said in turns]}
    yield from (("prose", {"text": words}) for words in prose if len(words) > 60)
    yield from (
        ("code", {"text": ast.unparse(node)}) for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)
    )


def main(folder: Path) -> None:
    lines: dict[str, list[str]] = {"code": [], "prose": [], "chats": []}
    for module in sorted(LIBRARY.rglob("*.py")):
        if not LEFT_OUT.intersection((name := module.relative_to(LIBRARY)).parts):
            for kind, row in rows_of(module):
                lines[kind].append(json.dumps({"repo_name": str(name), **row}) + "\n")
    folder.mkdir(exist_ok=True)
    for kind, rows in lines.items():
        (folder / f"{kind}.jsonl").write_text("".join(rows))
        print(f"{folder}/{kind}.jsonl: {len(rows):,} rows")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
