"""The kinds of computed column, a file for each. A new one joins the union below, from which the store knows it."""

from typing import Annotated

from pydantic import Field

from fitline.terms.computations.arithmetic import Arithmetic
from fitline.terms.computations.base import Computation, NamedColumns, Texts
from fitline.terms.computations.calendar import CalendarPart
from fitline.terms.computations.yes_or_no import YesOrNo

__all__ = ["AnyComputation", "Arithmetic", "CalendarPart", "Computation", "NamedColumns", "Texts", "YesOrNo"]

AnyComputation = Annotated[Arithmetic | CalendarPart | YesOrNo, Field(discriminator="kind")]
