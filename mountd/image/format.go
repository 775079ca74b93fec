package image

import (
	"context"
	"fmt"
	"os"
	"strconv"
)

const (
	blockSize      = 4096
	groupSize      = 8 * blockSize * blockSize // one block of bitmap
	inodesPerGroup = 8192
	journalSize    = 32 << 20
	maxDisk        = 1 << 40
)

// mke2fsConfig stands in for the host's, whose features vary by release. These
// are the ones that both the guest kernel and fs/ext4 read.
const mke2fsConfig = `[defaults]
	base_features = sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr
	default_mntopts = acl,user_xattr
	enable_periodic_fsck = 0
[fs_types]
	ext4 = {
		features = has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize
	}
`

// formatDisk writes the staged files to a small filesystem that can grow to
// maxDisk, and returns its size.
func formatDisk(ctx context.Context, files *stage, disk string) (int64, error) {
	folder, err := files.layOut(ctx)
	if err != nil {
		return 0, err
	}
	size := baseSize(folder)
	config := folder.dir + ".conf"
	if err := os.WriteFile(config, []byte(mke2fsConfig), 0o600); err != nil {
		return 0, err
	}
	if err := os.WriteFile(disk, nil, 0o644); err != nil {
		return 0, err
	}
	if err := os.Truncate(disk, size); err != nil {
		return 0, err
	}
	// Growing keeps the inodes per group, so even a part of a group gets them all.
	groups := groupsIn(size)
	cmd := mke2fs().command(ctx, "-q", "-F", "-t", "ext4", "-T", "ext4", "-m", "0",
		"-b", strconv.Itoa(blockSize), "-I", "256", "-N", strconv.FormatInt(groups*inodesPerGroup, 10),
		"-J", fmt.Sprintf("size=%d", min(journalSize, size/4)>>20),
		"-E", fmt.Sprintf("lazy_itable_init=0,lazy_journal_init=0,no_copy_xattrs,resize=%d", maxDisk/blockSize),
		"-d", folder.dir, disk)
	cmd.Env = append(cmd.Env, "MKE2FS_CONFIG="+config)
	if err := run(ctx, cmd); err != nil {
		return 0, err
	}
	return size, setInodes(ctx, disk, files)
}

// baseSize leaves room for ext4's own tables and for a little work.
func baseSize(files *layout) int64 {
	size := files.bytes + files.bytes/4 + journalSize + 16<<20
	if size <= groupSize/2 && files.files < inodesPerGroup/2 {
		return groupSize / 2
	}
	groups := max(groupsIn(size), files.files/inodesPerGroup+2)
	return groups * groupSize
}
