"""Making the data of stage 1: synthetic photos for rare classes, and a teacher's reasons for labelled ones."""
