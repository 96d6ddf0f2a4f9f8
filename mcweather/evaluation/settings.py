"""How much work a comparison or a search may do."""

from pydantic import BaseModel, ConfigDict, Field


class Budget(BaseModel):
    """Each candidate costs a fill per training week, mask and scenario. The defaults suit a weekly retune."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    candidates: int = Field(default=12, ge=1)
    train_weeks: int = Field(default=3, ge=1)
    train_masks: int = Field(default=1, ge=1)
    test_weeks: int = Field(default=2, ge=1)
    test_masks: int = Field(default=2, ge=1)
