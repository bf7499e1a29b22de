"""What all kinds of model share: learners, class weights, decisions, folds and copies."""
