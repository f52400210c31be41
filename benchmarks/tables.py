"""Markdown tables, printed a row at a time."""


def head(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|", flush=True)


def row(*cells):
    print("| " + " | ".join(map(text, cells)) + " |", flush=True)


def text(cell):
    """A float has three significant digits."""
    if isinstance(cell, float):
        return f"{float(f'{cell:.3g}'):,.{0 if cell >= 100 else 3}{'f' if cell >= 100 else 'g'}}"
    return "" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)
