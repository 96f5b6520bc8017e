"""The kinds of computed column, a file for each. A new one joins the union below, from which the store knows it."""

from typing import Annotated

from pydantic import Field

from fitline.terms.computations.arithmetic import Arithmetic
from fitline.terms.computations.base import Computation, NamedColumns, Texts
from fitline.terms.computations.calendar import CalendarPart

__all__ = ["AnyComputation", "Arithmetic", "CalendarPart", "Computation", "NamedColumns", "Texts"]

AnyComputation = Annotated[Arithmetic | CalendarPart, Field(discriminator="kind")]
