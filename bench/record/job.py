"""Parses modules of the standard library, prints them again, and compares the texts."""
import ast
import difflib
import pathlib

for path in sorted(pathlib.Path(ast.__file__).parent.glob("[a-m]*.py")):
    text: str = path.read_text(encoding="utf-8")
    difflib.SequenceMatcher(None, text.split(), ast.unparse(ast.parse(text)).split()).ratio()
