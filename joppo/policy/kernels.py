from torch.nn.functional import linear
