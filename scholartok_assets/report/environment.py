"""What all reports share: their style, their filters, and that users' text is escaped."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from scholartok_assets.util.text import printable, size


def report_environment(package: str) -> Environment:
    """For the templates of this package."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader(__package__, ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.2f}%".format, "size": size}
    return environment
