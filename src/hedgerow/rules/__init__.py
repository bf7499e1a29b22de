"""Rules: those of any tree, and a short list learned by simplifying them."""

from hedgerow.rules.model import RuleList
from hedgerow.rules.rule import Rule, Rules, rules_of_tree

__all__ = ["Rule", "RuleList", "Rules", "rules_of_tree"]
