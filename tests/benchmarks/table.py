"""A run's results as Markdown."""


def shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def contendersIn(report):
    return list(dict.fromkeys(name for each in report["figures"] for name in each["medians"]))


def markdown(report):
    names = contendersIn(report)
    rows = [["", *names], ["---", *["---:"] * len(names)]]
    for figure in report["figures"]:
        medians = figure["medians"]
        cells = [shown(medians[name]) if name in medians else "" for name in names]
        rows.append([figure["label"], *cells])
    kind = "One quick round, too short to quote," if report["quick"] else "Medians of rounds"
    footer = f"{kind} on {report['hardware']}. {'; '.join(report['versions'])}."
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n" + footer


def verdicts(report):
    """How each figure stands to our targets, which is for us and not for the manual."""
    return "\n".join(
        f"- {figure['label']}: {_verdict(target, figure['higherIsBetter'])}"
        for figure in report["figures"]
        for target in figure["targets"]
    )


def _verdict(target, higherIsBetter):
    measured = shown(target["value"]) + (f" times {target['peer']}" if target["peer"] else "")
    bound = f"at {'least' if higherIsBetter else 'most'} {target['bound']:g}"
    return f"{measured} ({bound}): {'met' if target['met'] else '**missed**'}"
