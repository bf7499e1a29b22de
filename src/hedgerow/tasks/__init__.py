"""What all kinds of model share: learners and models, class weights, decisions, folds and copies."""
