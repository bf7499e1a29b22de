"""Rules: those of any tree, and a short list learned by simplifying them."""

from hedgerow.rules.model import RuleList
from hedgerow.rules.rule import Rule, Rules
from hedgerow.rules.table import rule_table, rules_of

__all__ = ["Rule", "RuleList", "Rules", "rule_table", "rules_of"]
